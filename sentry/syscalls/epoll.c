/* The epoll calls. */
#include "sentry/fs/event/epoll.h"

#include <sys/epoll.h>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/timeout.h"
#include "sentry/vfs/fdtable.h"

int64_t sys_epoll_create1(struct task *task, uint32_t flags)
{
    if (flags & ~(uint32_t)EPOLL_CLOEXEC)
        return -EINVAL;
    OWNED(file) file = NULL;
    TRY(epoll_instance_create(task->kernel->vfs, &file));
    return fdtable_install(task->fds, file, flags & EPOLL_CLOEXEC);
}

int64_t sys_epoll_create(struct task *task, int size)
{
    return size <= 0 ? -EINVAL : sys_epoll_create1(task, 0);
}

int64_t sys_epoll_ctl(struct task *task, int epoll_fd, int operation, int fd, uaddr event_address)
{
    struct linux_epoll_event event = {0};
    if (operation != EPOLL_CTL_DEL)
        TRY(COPY_IN(event, event_address));
    OWNED(file) instance = fdtable_get(task->fds, epoll_fd);
    OWNED(file) target = fdtable_get(task->fds, fd);
    if (!instance || !target)
        return -EBADF;
    return epoll_control(instance, operation, fd, target, event);
}

static int64_t wait_until(struct task *task, int fd, uaddr to, int limit, int64_t deadline)
{
    if (limit <= 0 || (size_t)limit > INT32_MAX / sizeof(struct linux_epoll_event))
        return -EINVAL;
    struct urange range;
    if (!urange_make(to, (size_t)limit * sizeof(struct linux_epoll_event), &range))
        return -EFAULT;
    OWNED(file) instance = fdtable_get(task->fds, fd);
    return instance ? epoll_collect(instance, to, (size_t)limit, deadline) : -EBADF;
}

int64_t sys_epoll_wait(struct task *task, int fd, uaddr to, int limit, int milliseconds)
{
    return wait_until(task, fd, to, limit, deadline_from_milliseconds(milliseconds));
}

int64_t sys_epoll_pwait(struct task *task, int fd, uaddr to, int limit, int milliseconds,
                        uaddr mask, size_t mask_size)
{
    TRY(signal_begin_temporary_mask(task, mask, mask_size));
    return signal_end_temporary_mask(task, sys_epoll_wait(task, fd, to, limit, milliseconds));
}

int64_t sys_epoll_pwait2(struct task *task, int fd, uaddr to, int limit, uaddr timeout, uaddr mask,
                         size_t mask_size)
{
    int64_t deadline = TRY(deadline_from_timespec(timeout));
    TRY(signal_begin_temporary_mask(task, mask, mask_size));
    return signal_end_temporary_mask(task, wait_until(task, fd, to, limit, deadline));
}
