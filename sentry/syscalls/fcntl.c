/* fcntl, flock and ioctl: the commands that every file has. */
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>

#include "abi/linux/files.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/owner.h"
#include "sentry/vfs/dnotify.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/lease.h"
#include "sentry/vfs/lock.h"

enum { SETTABLE_FLAGS = O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME };

static int set_status_flags(struct file *file, int fd, uint32_t flags)
{
    uint32_t mode = file->inode->attributes.mode;
    if ((flags & ~file->flags & O_NOATIME) && !inode_is_callers(file->inode))
        return -EPERM;
    if ((flags & O_DIRECT) && !S_ISREG(mode) && !S_ISFIFO(mode))
        return -EINVAL;
    file->flags = (file->flags & ~SETTABLE_FLAGS) | (flags & SETTABLE_FLAGS);
    if ((flags ^ file->flags) & O_ASYNC)
        file_set_async(file, flags & O_ASYNC, fd);
    return 0;
}

static int decode_extent(struct file *file, const struct linux_flock *lock,
                         struct lock_request *request)
{
    int64_t start = 0;
    if (lock->whence == SEEK_CUR) {
        start = file->position;
    } else if (lock->whence == SEEK_END) {
        TRY(inode_refresh(file->inode));
        start = file->inode->attributes.size;
    } else if (lock->whence != SEEK_SET) {
        return -EINVAL;
    }
    if (__builtin_add_overflow(start, lock->start, &start))
        return -EOVERFLOW;
    if (start < 0 || (lock->length < 0 && start + lock->length < 0))
        return -EINVAL;
    request->first = lock->length < 0 ? start + lock->length : start;
    request->last = LOCK_TO_END;
    if (lock->length < 0)
        request->last = start - 1;
    if (lock->length > 0 && __builtin_add_overflow(start, lock->length - 1, &request->last))
        return -EOVERFLOW;
    return 0;
}

static int decode_lock(struct task *task, struct file *file, bool owned_by_file,
                       const struct linux_flock *lock, struct lock_request *request)
{
    TRY(decode_extent(file, lock, request));
    if ((lock->type != F_RDLCK && lock->type != F_WRLCK && lock->type != F_UNLCK) ||
        (owned_by_file && lock->pid != 0))
        return -EINVAL;
    request->type = lock->type;
    request->pid = owned_by_file ? -1 : task->process->pid;
    return 0;
}

static int get_lock(struct task *task, struct file *file, bool owned_by_file, uaddr address)
{
    struct linux_flock lock;
    TRY(COPY_IN(lock, address));
    if (lock.type == F_UNLCK && !owned_by_file)
        return -EINVAL;
    struct lock_request request = {.view = task->kernel->ids};
    TRY(decode_lock(task, file, owned_by_file, &lock, &request));
    TRY(lock_test(file, owned_by_file ? (void *)file : task->fds, &request));
    lock.type = (int16_t)request.type;
    if (request.type != F_UNLCK) {
        lock.whence = SEEK_SET;
        lock.start = request.first;
        lock.length = request.last == LOCK_TO_END ? 0 : request.last - request.first + 1;
        lock.pid = request.pid;
    }
    return COPY_OUT(address, lock);
}

static int set_lock(struct task *task, struct file *file, int fd, uint32_t command, uaddr address)
{
    bool owned_by_file = command == F_OFD_SETLK || command == F_OFD_SETLKW;
    struct linux_flock lock;
    TRY(COPY_IN(lock, address));
    struct lock_request request = {.view = task->kernel->ids};
    TRY(decode_lock(task, file, owned_by_file, &lock, &request));
    if ((lock.type == F_RDLCK && !file->readable) || (lock.type == F_WRLCK && !file->writable))
        return -EBADF;
    TRY(lock_set(file, owned_by_file ? (void *)file : task->fds, &request,
                 command == F_SETLKW || command == F_OFD_SETLKW));
    if (owned_by_file || lock.type == F_UNLCK || fdtable_peek(task->fds, fd) == file)
        return 0;
    lock_drop_all(file, task->fds); /* it was closed meanwhile, so no close would drop this one */
    return -EBADF;
}

/* Whoever asks for a lease or a notice gets its signal, unless the file has an owner already. */
static int claim_signal(struct task *task, struct file *file, int fd)
{
    file->owner.fd = fd;
    return file->owner.id == 0 ? owner_set_by_sign(task, file, task->process->pid) : 0;
}

static int64_t control_file(struct task *task, struct file *file, int fd, uint32_t command,
                            uint64_t argument)
{
    switch (command) {
    case F_SETFL:
        return set_status_flags(file, fd, (uint32_t)argument);
    case F_GETLK:
    case F_OFD_GETLK:
        return get_lock(task, file, command == F_OFD_GETLK, uaddr_make(argument));
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return set_lock(task, file, fd, command, uaddr_make(argument));
    case F_GETOWN:
    case F_SETOWN:
    case F_GETOWN_EX:
    case F_SETOWN_EX:
    case F_GETSIG:
    case F_SETSIG:
        return owner_fcntl(task, file, command, argument);
    case F_GETLEASE:
        return lease_get(file);
    case F_SETLEASE:
        TRY(lease_set(file, (int)argument));
        return file->lease ? claim_signal(task, file, fd) : 0;
    case F_NOTIFY:
        TRY(dnotify_set(file, (uint32_t)argument));
        return file->dnotify ? claim_signal(task, file, fd) : 0;
    default:
        break;
    }
    if ((command == F_GETPIPE_SZ || command == F_SETPIPE_SZ) &&
        !S_ISFIFO(file->inode->attributes.mode))
        return -EBADF;
    return file->ops->fcntl ? file->ops->fcntl(file, command, argument) : -EINVAL;
}

int64_t sys_fcntl(struct task *task, int fd, uint32_t command, uint64_t argument)
{
    OWNED(file) file = fdtable_get_any(task->fds, fd);
    if (!file)
        return -EBADF;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return fdtable_install_from(task->fds, (int)argument, file, command == F_DUPFD_CLOEXEC);
    case LINUX_F_DUPFD_QUERY: {
        const struct file *other = fdtable_peek(task->fds, (int)argument);
        return other ? other == file : -EBADF;
    }
    case LINUX_F_CREATED_QUERY:
        return file->created;
    case F_GETFD:
        return fdtable_closes_on_exec(task->fds, fd) ? FD_CLOEXEC : 0;
    case F_SETFD:
        fdtable_set_close_on_exec(task->fds, fd, argument & FD_CLOEXEC);
        return 0;
    case F_GETFL:
        return file->flags;
    default:
        return file->flags & O_PATH ? -EBADF : control_file(task, file, fd, command, argument);
    }
}

int64_t sys_flock(struct task *task, int fd, uint32_t operation)
{
    uint32_t kind = operation & ~LOCK_NB;
    if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN)
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file || (kind != LOCK_UN && !file->readable && !file->writable))
        return -EBADF;
    struct lock_request request = {.whole_file = true,
                                   .type = F_UNLCK,
                                   .last = LOCK_TO_END,
                                   .pid = task->process->pid,
                                   .view = task->kernel->ids};
    if (kind != LOCK_UN)
        request.type = kind == LOCK_SH ? F_RDLCK : F_WRLCK;
    return lock_set(file, file, &request, !(operation & LOCK_NB));
}

static int switch_flag(struct file *file, int fd, uint32_t flag, uaddr argument)
{
    int32_t on = 0;
    TRY(COPY_IN(on, argument));
    if (flag == O_ASYNC && on && !file_can_be_async(file))
        return -ENOTTY;
    return set_status_flags(file, fd, on ? file->flags | flag : file->flags & ~flag);
}

static int copy_unread_count_out(struct file *file, uaddr to)
{
    TRY(inode_refresh(file->inode));
    int32_t count = (int32_t)(file->inode->attributes.size - TRY(file_seek(file, 0, SEEK_CUR)));
    return COPY_OUT(to, count);
}

int64_t sys_ioctl(struct task *task, int fd, uint32_t command, uint64_t argument)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    uaddr address = uaddr_make(argument);
    switch (command) {
    case FIOCLEX:
    case FIONCLEX:
        fdtable_set_close_on_exec(task->fds, fd, command == FIOCLEX);
        return 0;
    case FIONBIO:
        return switch_flag(file, fd, O_NONBLOCK, address);
    case FIOASYNC:
        return switch_flag(file, fd, O_ASYNC, address);
    case FICLONE:
    case FICLONERANGE:
        return -EOPNOTSUPP;
    default:
        break;
    }
    if (command == FIONREAD && inode_is_regular(file->inode) && file->ops->seekable)
        return copy_unread_count_out(file, address);
    if (owner_is_ioctl(command) && S_ISSOCK(file->inode->attributes.mode))
        return owner_ioctl(task, file, command, address);
    return file->ops->ioctl ? file->ops->ioctl(file, command, address) : -ENOTTY;
}
