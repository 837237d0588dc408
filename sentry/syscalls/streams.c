/* Making pipes, event counters and memory files. */
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "abi/linux/memfd.h"
#include "sentry/fs/event/eventfd.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

int64_t sys_pipe2(struct task *task, uaddr to, uint32_t flags)
{
    if (flags & ~(uint32_t)(O_CLOEXEC | O_NONBLOCK | O_DIRECT))
        return flags & O_EXCL ? -ENOPKG : -EINVAL; /* O_EXCL asks for a notification pipe */
    OWNED(file) reader = NULL;
    OWNED(file) writer = NULL;
    TRY(pipe_create(task->kernel->vfs, flags & ~(uint32_t)O_CLOEXEC, &reader, &writer));
    return fdtable_install_pair(task->fds, reader, writer, flags & O_CLOEXEC, to);
}

int64_t sys_pipe(struct task *task, uaddr to)
{
    return sys_pipe2(task, to, 0);
}

int64_t sys_eventfd2(struct task *task, uint32_t count, uint32_t flags)
{
    if (flags & ~(uint32_t)(EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE))
        return -EINVAL;
    OWNED(file) file = NULL;
    TRY(eventfd_create(task->kernel->vfs, count, flags, &file));
    return fdtable_install(task->fds, file, flags & EFD_CLOEXEC);
}

int64_t sys_eventfd(struct task *task, uint32_t count)
{
    return sys_eventfd2(task, count, 0);
}

int64_t sys_memfd_create(struct task *task, uaddr name_address, uint32_t flags)
{
    const uint32_t execution = LINUX_MFD_EXEC | LINUX_MFD_NOEXEC_SEAL;
    if (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING | execution) || (flags & execution) == execution)
        return -EINVAL;
    char name[sizeof("memfd:") + LINUX_MEMFD_NAME_MAX] = "memfd:";
    int64_t length = copy_string_in(span_after(SPAN_OF(name), strlen(name)), name_address);
    if (length < 0)
        return length == -ENAMETOOLONG ? -EINVAL : length;
    uint32_t seals = flags & MFD_ALLOW_SEALING ? 0 : F_SEAL_SEAL;
    if (flags & LINUX_MFD_NOEXEC_SEAL)
        seals = LINUX_SEAL_EXEC;
    OWNED(file) file = NULL;
    TRY(tmpfs_create_memfd(task->kernel->vfs, name, seals, &file));
    return fdtable_install(task->fds, file, flags & MFD_CLOEXEC);
}
