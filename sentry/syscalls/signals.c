/* Handling, blocking and waiting for signals. */
#include "sentry/core/duration.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/signalfd.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

int64_t sys_rt_sigaction(struct task *task, int signal, uaddr from, uaddr old_to, size_t set_size)
{
    struct linux_sigaction action;
    bool changes = !uaddr_is_null(from);
    if (set_size != sizeof(signal_set))
        return -EINVAL;
    if (changes)
        TRY(COPY_IN(action, from));
    if (!signal_is_valid(signal) || (changes && SIGNAL_BIT(signal) & SIGNALS_UNBLOCKABLE))
        return -EINVAL;
    struct linux_sigaction old = *signal_action(task->process, signal);
    if (changes) {
        signal_set_action(task->process, signal, action);
        task_update_interrupted(task);
    }
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, old);
}

int64_t sys_rt_sigprocmask(struct task *task, int how, uaddr from, uaddr old_to, size_t set_size)
{
    signal_set old = task->signals.blocked;
    if (set_size != sizeof(signal_set))
        return -EINVAL;
    if (!uaddr_is_null(from)) {
        signal_set signals;
        TRY(COPY_IN(signals, from));
        if (how == SIG_BLOCK)
            signals |= old;
        else if (how == SIG_UNBLOCK)
            signals = old & ~signals;
        else if (how != SIG_SETMASK)
            return -EINVAL;
        signal_set_mask(task, signals);
    }
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, old);
}

int64_t sys_rt_sigreturn(struct task *task)
{
    if (frame_pop(task) == 0)
        return (int64_t)task_registers(task)->rax;
    struct linux_siginfo fault = siginfo_from_kernel(SIGSEGV);
    signal_force(task, &fault);
    return 0;
}

int64_t sys_sigaltstack(struct task *task, uaddr from, uaddr old_to)
{
    struct linux_stack old = alternate_stack_get(task);
    if (!uaddr_is_null(from)) {
        struct linux_stack stack;
        TRY(COPY_IN(stack, from));
        TRY(alternate_stack_set(task, stack));
    }
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, old);
}

int64_t sys_rt_sigpending(struct task *task, uaddr to, size_t set_size)
{
    signal_set pending = signals_pending(task) & task->signals.blocked;
    if (set_size > sizeof(pending))
        return -EINVAL;
    return copy_out(to, bytes_up_to(BYTES_OF(pending), set_size));
}

int64_t sys_pause(struct task *task)
{
    while (!task->caller.interrupted)
        wait_sleep(NEVER);
    return -ERESTARTNOHAND;
}

int64_t sys_rt_sigsuspend(struct task *task, uaddr mask, size_t set_size)
{
    if (uaddr_is_null(mask))
        return set_size == sizeof(signal_set) ? -EFAULT : -EINVAL;
    TRY(signal_begin_temporary_mask(task, mask, set_size));
    return signal_end_temporary_mask(task, sys_pause(task));
}

static int await_signal(struct task *task, signal_set wanted, int64_t deadline,
                        struct linux_siginfo *info)
{
    int result = 0;
    task->signals.awaited = wanted;
    while (result == 0 && !signal_take(task, wanted, info)) {
        result = wait_sleep(deadline);
        if (!(signals_pending(task) & wanted) && caller_leaves_wait(deadline))
            result = -EINTR;
    }
    task->signals.awaited = 0;
    signals_hand_over(task, wanted);
    task_update_interrupted(task);
    return result == -ETIMEDOUT ? -EAGAIN : result;
}

int64_t sys_rt_sigtimedwait(struct task *task, uaddr set, uaddr info_to, uaddr timeout,
                            size_t set_size)
{
    signal_set wanted;
    if (set_size != sizeof(wanted))
        return -EINVAL;
    TRY(COPY_IN(wanted, set));
    int64_t deadline = NEVER;
    if (!uaddr_is_null(timeout)) {
        struct linux_timespec duration;
        TRY(COPY_IN(duration, timeout));
        deadline = caller_deadline_after(TRY(timespec_to_nanoseconds(duration)));
    }
    struct linux_siginfo info;
    TRY(await_signal(task, wanted & ~SIGNALS_UNBLOCKABLE, deadline, &info));
    if (!uaddr_is_null(info_to))
        TRY(siginfo_copy_out(info_to, &info));
    return info.signal;
}

int64_t sys_signalfd4(struct task *task, int fd, uaddr set, size_t set_size, uint32_t flags)
{
    signal_set signals;
    if (set_size != sizeof(signals))
        return -EINVAL;
    TRY(COPY_IN(signals, set));
    if (flags & ~(uint32_t)(O_CLOEXEC | O_NONBLOCK))
        return -EINVAL;
    OWNED(file) file = NULL;
    if (fd == -1) {
        TRY(signalfd_create(task->kernel, signals, flags & O_NONBLOCK, &file));
        return fdtable_install(task->fds, file, flags & O_CLOEXEC);
    }
    file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    TRY(signalfd_set_signals(file, signals));
    return fd;
}

int64_t sys_signalfd(struct task *task, int fd, uaddr set, size_t set_size)
{
    return sys_signalfd4(task, fd, set, set_size, 0);
}
