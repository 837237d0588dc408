/* A task's fiber: it runs guest code, and acts on each stop. */
#include <linux/audit.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/seccomp.h"

enum { PAGE_FAULT_TRAP = 14 };

static void make_call(struct task *task)
{
    int64_t result = task->kernel->dispatch(task);
    task_registers(task)->rax = (uint64_t)result; /* exec changes the context */
    if (result_asks_for_restart(result))
        task->caller.interrupted = true; /* delivery restarts it, even with nothing else to do */
}

static void make_watched_call(struct task *task, bool foreign)
{
    bool emulated = task->tracing.resumption == RESUME_EMULATING;
    if (tracing_stop_at_call_entry(task) &&
        seccomp_allows_call(task, foreign ? AUDIT_ARCH_I386 : AUDIT_ARCH_X86_64) && !foreign &&
        (int)task_registers(task)->orig_rax != -1)
        make_call(task);
    if (!emulated)
        tracing_stop_at_call_exit(task);
}

static void raise_fault(struct task *task, const struct stop *stop)
{
    bool plausible =
        signal_is_valid(stop->fault.signal) && SIGNAL_BIT(stop->fault.signal) & SIGNALS_SYNCHRONOUS;
    struct linux_siginfo info = {.signal = plausible ? stop->fault.signal : SIGSEGV,
                                 .code = stop->fault.code,
                                 .fault.address = stop->fault.address};
    task->signals.trap_number = stop->fault.trap_number;
    task->signals.error_code = stop->fault.error_code;
    if (stop->fault.trap_number == PAGE_FAULT_TRAP)
        task->signals.fault_address = stop->fault.address.va;
    signal_force(task, &info);
}

/* The trap flag of a single step is the tracer's, so it is set only while the guest runs. */
static void run_guest(struct task *task, struct stop *stop)
{
    struct context *context = task->caller.context;
    bool lent_flag = task->tracing.stepping && !(context->registers.rflags & RFLAGS_TRAP);
    if (lent_flag)
        context->registers.rflags |= RFLAGS_TRAP;
    context_run(context, stop);
    if (lent_flag)
        context->registers.rflags &= ~(uint64_t)RFLAGS_TRAP;
    mm_note_stop(task->mm, context, stop);
}

static void act_on_stop(struct task *task, const struct stop *stop)
{
    switch (stop->reason) {
    case STOP_SYSCALL:
        if (task->tracing.tracer || task->seccomp_mode)
            make_watched_call(task, false);
        else
            make_call(task);
        break;
    case STOP_FOREIGN_SYSCALL:
        make_watched_call(task, true);
        break;
    case STOP_FAULT:
        task_registers(task)->orig_rax = NOT_A_SYSCALL;
        raise_fault(task, stop);
        break;
    case STOP_INTERRUPT:
        task_registers(task)->orig_rax = NOT_A_SYSCALL;
        break;
    case STOP_KILLED:
        task_lose_memory(task);
        break;
    }
}

static void run_until_killed(struct task *task)
{
    if (!uaddr_is_null(task->set_child_tid))
        COPY_OUT(task->set_child_tid, task->tid);
    task->caller.interrupted |= task->kernel->frozen;
    for (;;) {
        if (task->caller.interrupted)
            signals_deliver(task);
        if (task->killed)
            return;
        struct stop stop;
        run_guest(task, &stop);
        if (!task->killed)
            act_on_stop(task, &stop);
    }
}

void task_run(void *argument)
{
    OWNED(task) task = argument;
    struct kernel *kernel = task->kernel;
    caller_enter(&task->caller);
    if (task->state != TASK_DEAD) {
        while (!task->started && !task->killed)
            fiber_park();
        run_until_killed(task);
        task_exit(task);
    }
    task->caller.fiber = NULL;
    fiber_set_local(NULL);
    kernel->running_fibers--;
    wait_queue_wake(&kernel->drained, EVENTS_ALL);
}
