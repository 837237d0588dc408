/* Opening, duplicating and closing descriptors. */
#include "sentry/vfs/open.h"

#include <linux/close_range.h>
#include <linux/openat2.h>

#include "abi/linux/files.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/extensible.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/fdtable.h"

enum {
    KNOWN_OPEN_FLAGS = O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK |
                       O_SYNC | O_ASYNC | O_DIRECT | LINUX_O_LARGEFILE | O_NOFOLLOW | O_NOATIME |
                       O_CLOEXEC | O_PATH | O_TMPFILE,
    KNOWN_RESOLVE_FLAGS = RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS |
                          RESOLVE_BENEATH | RESOLVE_IN_ROOT | RESOLVE_CACHED,
};

/* The descriptor is reserved first, so that a full table leaves no new file behind. */
static int open_descriptor(struct task *task, const struct pathname *name, uint32_t flags,
                           uint32_t mode)
{
    int fd = TRY(fdtable_reserve(task->fds));
    OWNED(file) file = NULL;
    int result = file_open(name, flags, mode, &file);
    if (result < 0) {
        fdtable_cancel(task->fds, fd);
        return result;
    }
    fdtable_fill(task->fds, fd, file, flags & O_CLOEXEC);
    return fd;
}

int64_t sys_openat(struct task *task, int directory, uaddr path, uint32_t flags, uint32_t mode)
{
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, directory, path, &argument));
    return open_descriptor(task, &argument.name, flags & KNOWN_OPEN_FLAGS, mode);
}

int64_t sys_open(struct task *task, uaddr path, uint32_t flags, uint32_t mode)
{
    return sys_openat(task, AT_FDCWD, path, flags, mode);
}

int64_t sys_creat(struct task *task, uaddr path, uint32_t mode)
{
    return sys_openat(task, AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

static int check_how(const struct linux_open_how *how)
{
    bool creates = how->flags & (O_CREAT | LINUX_O_TMPFILE_BIT);
    if ((how->flags & ~(uint64_t)KNOWN_OPEN_FLAGS) ||
        (how->resolve & ~(uint64_t)KNOWN_RESOLVE_FLAGS) ||
        ((how->resolve & RESOLVE_BENEATH) && (how->resolve & RESOLVE_IN_ROOT)) ||
        how->mode > (creates ? ALLPERMS : 0))
        return -EINVAL;
    if ((how->flags & O_PATH) && (how->flags & ~(O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)))
        return -EINVAL;
    return (how->resolve & RESOLVE_CACHED) && (creates || (how->flags & O_TRUNC)) ? -EAGAIN : 0;
}

int64_t sys_openat2(struct task *task, int directory, uaddr path, uaddr how_address, size_t size)
{
    struct linux_open_how how;
    if (size < sizeof(how))
        return -EINVAL;
    TRY(copy_extensible_in(SPAN_OF(how), how_address, size));
    TRY(check_how(&how));
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_copy_text(task, path, &argument));
    if (argument.name.text[0] != '/' || (how.resolve & RESOLVE_IN_ROOT))
        TRY(path_argument_start_at(task, directory, &argument));
    argument.name.resolve = (uint32_t)how.resolve;
    return open_descriptor(task, &argument.name, (uint32_t)how.flags, (uint32_t)how.mode);
}

int64_t sys_close(struct task *task, int fd)
{
    return fdtable_close(task->fds, fd);
}

int64_t sys_close_range(struct task *task, uint32_t first, uint32_t last, uint32_t flags)
{
    if ((flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)) || first > last)
        return -EINVAL;
    if (flags & CLOSE_RANGE_UNSHARE)
        TRY(fdtable_unshare(&task->fds));
    for (int fd = fdtable_next(task->fds, (int)MIN(first, (uint32_t)DESCRIPTORS_MAX));
         fd >= 0 && (uint32_t)fd <= last; fd = fdtable_next(task->fds, fd + 1)) {
        if (flags & CLOSE_RANGE_CLOEXEC)
            fdtable_set_close_on_exec(task->fds, fd, true);
        else
            fdtable_close(task->fds, fd);
    }
    return 0;
}

int64_t sys_dup(struct task *task, int fd)
{
    struct file *file = fdtable_peek(task->fds, fd);
    return file ? fdtable_install(task->fds, file, false) : -EBADF;
}

int64_t sys_dup3(struct task *task, int fd, int new_fd, uint32_t flags)
{
    if ((flags & ~O_CLOEXEC) || fd == new_fd)
        return -EINVAL;
    struct file *file = fdtable_peek(task->fds, fd);
    return file ? fdtable_install_at(task->fds, new_fd, file, flags) : -EBADF;
}

int64_t sys_dup2(struct task *task, int fd, int new_fd)
{
    if (fd == new_fd)
        return fdtable_peek(task->fds, fd) ? fd : -EBADF;
    return sys_dup3(task, fd, new_fd, 0);
}
