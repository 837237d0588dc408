#include "sentry/kernel/delivery.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/lifecycle.h"

/* Turns the result of an interrupted call into EINTR or a restart. `action` is NULL for none. */
static void settle_call(struct task *task, const struct linux_sigaction *action)
{
    struct cpu_registers *registers = task_registers(task);
    int64_t result = (int64_t)registers->rax;
    if ((int)registers->orig_rax == -1 || !result_asks_for_restart(result))
        return;
    if (!action || result == -ERESTARTNOINTR ||
        (result == -ERESTARTSYS && action->flags & SA_RESTART)) {
        registers->rax =
            result == -ERESTART_RESTARTBLOCK ? SYS_restart_syscall : registers->orig_rax;
        registers->rip -= SYSCALL_INSTRUCTION_BYTES;
    } else {
        registers->rax = (uint64_t)-EINTR;
    }
}

static void run_handler(struct task *task, const struct linux_siginfo *info)
{
    struct task_signals *signals = &task->signals;
    struct linux_sigaction *installed = signal_action(task->process, info->signal);
    struct linux_sigaction action = *installed;
    if (action.flags & SA_RESETHAND)
        installed->handler.va = LINUX_SIG_DFL;
    settle_call(task, &action);

    if (frame_push(task, info, &action, signals->has_saved ? signals->saved : signals->blocked) <
        0) {
        if (info->signal == SIGSEGV)
            signal_action(task->process, SIGSEGV)->handler.va = LINUX_SIG_DFL;
        struct linux_siginfo fault = siginfo_from_kernel(SIGSEGV);
        signal_force(task, &fault);
        return;
    }
    signals->has_saved = false;
    signal_set own = action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->signal);
    signal_set_mask(task, signals->blocked | action.mask | own);
    if (task->tracing.stepping)
        tracing_stop_in_handler(task);
}

void signal_terminate(struct task *task, const struct linux_siginfo *info)
{
    struct process *process = task->process;
    if (task->killed)
        return;
    process_mark_exiting(process, info->signal);
    if (SIGNAL_BIT(info->signal) & SIGNALS_DUMPING && core_dump_write(task, info))
        process->exit_status |= WCOREFLAG;
    process_hasten_exit(process);
}

static void act_by_default(struct task *task, const struct linux_siginfo *info)
{
    struct process *process = task->process;
    int signal = info->signal;
    if (SIGNAL_BIT(signal) & SIGNALS_HARMLESS || (process->unkillable && signal != SIGSTOP))
        return;
    if (!(SIGNAL_BIT(signal) & SIGNALS_STOPPING))
        signal_terminate(task, info);
    else if (signal == SIGSTOP || !group_is_orphaned(process->group))
        process_begin_stop(process, signal);
}

void signal_act(struct task *task, const struct linux_siginfo *info)
{
    uint64_t handler = signal_action(task->process, info->signal)->handler.va;
    if (handler == LINUX_SIG_DFL)
        act_by_default(task, info);
    else if (handler != LINUX_SIG_IGN)
        run_handler(task, info);
}

void signals_deliver(struct task *task)
{
    struct task_signals *signals = &task->signals;
    for (;;) {
        if (task->tracing.tracer)
            tracing_expose_memory(task);
        else if (task->stop_pending)
            copy_synchronize(); /* others can look at a stopped process's memory */
        if (task->killed)
            return;
        struct linux_siginfo info;
        if (task->caller.freezing) {
            freezer_await_thaw(task);
        } else if (task->stop_pending) {
            task_join_stop(task);
        } else if (task->tracing.trap_pending) {
            tracing_stop_for_job_control(task);
        } else if (signal_take(task, ~signals->blocked, &info)) {
            if (!task->tracing.tracer || tracing_stop_for_signal(task, &info))
                signal_act(task, &info);
        } else {
            settle_call(task, NULL);
            if (!signals->has_saved)
                return;
            signals->has_saved = false;
            signal_set_mask(task, signals->saved);
        }
    }
}
