/* Changing modes, owners, sizes and times. */
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/change.h"
#include "sentry/vfs/fdtable.h"

static int resolve_to_change(struct task *task, int directory, uaddr text, uint32_t flags,
                             struct path *path)
{
    if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    return resolve_at(task, directory, text, flags, path);
}

int64_t sys_fchmodat2(struct task *task, int directory, uaddr text, uint32_t mode, uint32_t flags)
{
    SCOPED_PATH(path);
    TRY(resolve_to_change(task, directory, text, flags, &path));
    return path_change_mode(&path, NULL, mode);
}

int64_t sys_fchmodat(struct task *task, int directory, uaddr path, uint32_t mode)
{
    return sys_fchmodat2(task, directory, path, mode, 0);
}

int64_t sys_chmod(struct task *task, uaddr path, uint32_t mode)
{
    return sys_fchmodat2(task, AT_FDCWD, path, mode, 0);
}

int64_t sys_fchmod(struct task *task, int fd, uint32_t mode)
{
    OWNED(file) file = NULL;
    TRY(get_fresh_file(task, fd, &file));
    return path_change_mode(&file->path, file, mode);
}

int64_t sys_fchownat(struct task *task, int directory, uaddr text, uint32_t user, uint32_t group,
                     uint32_t flags)
{
    SCOPED_PATH(path);
    TRY(resolve_to_change(task, directory, text, flags, &path));
    return path_change_owner(&path, NULL, user, group);
}

int64_t sys_chown(struct task *task, uaddr path, uint32_t user, uint32_t group)
{
    return sys_fchownat(task, AT_FDCWD, path, user, group, 0);
}

int64_t sys_lchown(struct task *task, uaddr path, uint32_t user, uint32_t group)
{
    return sys_fchownat(task, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
}

int64_t sys_fchown(struct task *task, int fd, uint32_t user, uint32_t group)
{
    OWNED(file) file = NULL;
    TRY(get_fresh_file(task, fd, &file));
    return path_change_owner(&file->path, file, user, group);
}

int64_t sys_truncate(struct task *task, uaddr text, int64_t size)
{
    if (size < 0)
        return -EINVAL;
    SCOPED_PATH(path);
    TRY(resolve_at(task, AT_FDCWD, text, 0, &path));
    return path_truncate(&path, size);
}

int64_t sys_ftruncate(struct task *task, int fd, int64_t size)
{
    if (size < 0)
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    return file ? file_truncate(file, size) : -EBADF;
}

struct file_times {
    struct linux_timespec accessed, modified;
};

static const struct file_times both_now = {{0, UTIME_NOW}, {0, UTIME_NOW}};

/* A null path means the descriptor itself. */
static int set_times(struct task *task, int directory, uaddr text, struct file_times times,
                     uint32_t flags)
{
    if (uaddr_is_null(text) && directory != AT_FDCWD) {
        if (flags != 0)
            return -EINVAL;
        OWNED(file) file = NULL;
        TRY(get_fresh_file(task, directory, &file));
        return path_change_times(&file->path, file, times.accessed, times.modified);
    }
    SCOPED_PATH(path);
    TRY(resolve_to_change(task, directory, text, flags, &path));
    return path_change_times(&path, NULL, times.accessed, times.modified);
}

int64_t sys_utimensat(struct task *task, int directory, uaddr path, uaddr address, uint32_t flags)
{
    struct file_times times = both_now;
    if (!uaddr_is_null(address))
        TRY(COPY_IN(times, address));
    if (times.accessed.nanoseconds == UTIME_OMIT && times.modified.nanoseconds == UTIME_OMIT)
        return 0;
    return set_times(task, directory, path, times, flags);
}

static int convert_timeval(struct linux_timeval from, struct linux_timespec *to)
{
    if (from.microseconds < 0 || from.microseconds >= SECOND / MICROSECOND)
        return -EINVAL;
    *to = (struct linux_timespec){from.seconds, from.microseconds * MICROSECOND};
    return 0;
}

int64_t sys_futimesat(struct task *task, int directory, uaddr path, uaddr address)
{
    struct file_times times = both_now;
    if (!uaddr_is_null(address)) {
        struct linux_timeval given[2];
        TRY(COPY_IN(given, address));
        TRY(convert_timeval(given[0], &times.accessed));
        TRY(convert_timeval(given[1], &times.modified));
    }
    return set_times(task, directory, path, times, 0);
}

int64_t sys_utimes(struct task *task, uaddr path, uaddr address)
{
    return sys_futimesat(task, AT_FDCWD, path, address);
}

int64_t sys_utime(struct task *task, uaddr path, uaddr address)
{
    struct file_times times = both_now;
    if (!uaddr_is_null(address)) {
        int64_t seconds[2];
        TRY(COPY_IN(seconds, address));
        times = (struct file_times){{seconds[0], 0}, {seconds[1], 0}};
    }
    return set_times(task, AT_FDCWD, path, times, 0);
}
