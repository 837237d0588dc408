/* Calls that reach into another process without tracing it, and seccomp. */
#include <linux/kcmp.h>

#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

enum { TRANSFER_CHUNK_BYTES = 256 * 1024 };

struct transfer {
    struct mm *mm;
    struct uio *local;
    struct span buffer;
    bool writing;
    int64_t moved;
};

/* Gives -EFAULT once either side has faulted. */
static int transfer_range(struct transfer *transfer, struct linux_iovec remote)
{
    for (uint64_t done = 0; done < remote.length && transfer->local->remaining;) {
        struct span chunk = span_up_to(transfer->buffer, remote.length - done);
        chunk = span_up_to(chunk, transfer->local->remaining);
        uaddr address = uaddr_add(remote.base, done);
        int64_t count = TRY(transfer->writing ? uio_get(transfer->local, chunk)
                                              : mm_read(transfer->mm, address, chunk));
        struct bytes got = bytes_up_to(span_bytes(chunk), (size_t)count);
        count = TRY(transfer->writing ? mm_write(transfer->mm, address, got)
                                      : uio_put(transfer->local, got));
        transfer->moved += count;
        done += (uint64_t)count;
        if ((size_t)count < chunk.length)
            return -EFAULT;
    }
    return 0;
}

static int64_t transfer_ranges(struct task *task, int pid, struct transfer *transfer,
                               const struct linux_iovec *remote, size_t count)
{
    bool empty = true;
    for (size_t index = 0; index < count; index++) {
        if ((int64_t)remote[index].length < 0)
            return -EINVAL;
        empty &= remote[index].length == 0;
    }
    if (empty)
        return 0;
    struct task *target = kernel_find_task(task->kernel, pid);
    if (!target || !target->mm)
        return -ESRCH;
    if (!task_may_access(target, ACCESS_BY_REAL_IDS))
        return -EPERM;
    OWNED(mm) mm = transfer->mm = mm_take(target->mm);
    int result = 0;
    for (size_t index = 0; index < count && result == 0; index++)
        result = transfer_range(transfer, remote[index]);
    return transfer->moved ? transfer->moved : result;
}

static int64_t transfer_memory(struct task *task, int pid, uaddr local, size_t local_count,
                               uaddr remote, size_t remote_count, bool writing)
{
    SCOPED_UIO(io);
    TRY(uio_vector(local, local_count, &io));
    if (io.remaining == 0 || remote_count == 0)
        return 0;
    if (remote_count > LINUX_IOV_MAX)
        return -EINVAL;
    size_t length = MIN(io.remaining, (size_t)TRANSFER_CHUNK_BYTES);
    AUTO_FREE struct linux_iovec *vectors = NEW_ARRAY(struct linux_iovec, remote_count);
    AUTO_FREE uint8_t *buffer = NEW_ARRAY(uint8_t, length);
    if (!vectors || !buffer)
        return -ENOMEM;
    TRY(copy_in(span_make(vectors, remote_count * sizeof(*vectors)), remote));
    struct transfer transfer = {
        .local = &io, .buffer = span_make(buffer, length), .writing = writing};
    return transfer_ranges(task, pid, &transfer, vectors, remote_count);
}

int64_t sys_process_vm_readv(struct task *task, int pid, uaddr local, size_t local_count,
                             uaddr remote, size_t remote_count, uint64_t flags)
{
    return flags ? -EINVAL
                 : transfer_memory(task, pid, local, local_count, remote, remote_count, false);
}

int64_t sys_process_vm_writev(struct task *task, int pid, uaddr local, size_t local_count,
                              uaddr remote, size_t remote_count, uint64_t flags)
{
    return flags ? -EINVAL
                 : transfer_memory(task, pid, local, local_count, remote, remote_count, true);
}

static struct file *file_of(const struct task *task, int fd)
{
    return task->fds ? fdtable_peek(task->fds, fd) : NULL;
}

static int find_resource(const struct task *task, int type, uint64_t index, const void **resource)
{
    switch (type) {
    case KCMP_FILE:
        *resource = file_of(task, (int)index);
        return *resource ? 0 : -EBADF;
    case KCMP_VM:
        *resource = task->mm;
        return 0;
    case KCMP_FILES:
        *resource = task->fds;
        return 0;
    case KCMP_FS:
        *resource = task->fs;
        return 0;
    case KCMP_SIGHAND:
        *resource = task->process->signals.handlers;
        return 0;
    case KCMP_IO:
        *resource = NULL; /* as on Linux before a task has used a block device */
        return 0;
    case KCMP_SYSVSEM:
        *resource = task->semaphore_undo;
        return 0;
    default:
        return type == KCMP_EPOLL_TFD ? -EOPNOTSUPP : -EINVAL;
    }
}

int64_t sys_kcmp(struct task *task, int first_pid, int second_pid, int type, uint64_t first_index,
                 uint64_t second_index)
{
    const struct task *first = kernel_find_task(task->kernel, first_pid);
    const struct task *second = kernel_find_task(task->kernel, second_pid);
    if (!first || !second)
        return -ESRCH;
    if (!task_may_access(first, ACCESS_BY_REAL_IDS) || !task_may_access(second, ACCESS_BY_REAL_IDS))
        return -EPERM;
    const void *left = NULL;
    const void *right = NULL;
    TRY(find_resource(first, type, first_index, &left));
    TRY(find_resource(second, type, second_index, &right));
    if (left == right)
        return 0;
    /* By a keyed hash, so that the order says nothing about the Sentry's addresses. */
    return table_hash(0, BYTES_OF(left)) < table_hash(0, BYTES_OF(right)) ? 1 : 2;
}

int64_t sys_pidfd_getfd(struct task *task, int pidfd, int fd, uint32_t flags)
{
    if (flags)
        return -EINVAL;
    const struct file *handle = file_of(task, pidfd);
    struct task *target = NULL;
    TRY(handle ? pidfd_target(handle, &target) : -EBADF);
    if (!task_may_access(target, ACCESS_BY_REAL_IDS))
        return -EPERM;
    if (task_has_exited(target))
        return -ESRCH;
    struct file *file = file_of(target, fd);
    return file ? fdtable_install(task->fds, file, true) : -EBADF;
}

int64_t sys_seccomp(struct task *task, uint32_t operation, uint32_t flags, uaddr argument)
{
    return seccomp_control(task, operation, flags, argument);
}
