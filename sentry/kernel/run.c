/* A task's fiber: it runs guest code, and acts on each stop. */
#include <linux/audit.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/fork.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/seccomp.h"

enum { PAGE_FAULT_TRAP = 14 };

static void end_call(struct task *task, int64_t result)
{
    task_registers(task)->rax = (uint64_t)result; /* exec changes the context */
    if (result_asks_for_restart(result))
        task->caller.interrupted = true; /* delivery restarts it, even with nothing else to do */
}

static void make_call(struct task *task)
{
    int64_t result = task->kernel->dispatch(task);
    end_call(task, task->caller.freezing ? freezer_finish_call(task, result) : result);
}

static uint32_t call_architecture(const struct task *task)
{
    return task->stage.foreign_call ? AUDIT_ARCH_I386 : AUDIT_ARCH_X86_64;
}

static void make_allowed_call(struct task *task)
{
    if (!task->stage.foreign_call && (int)task_registers(task)->orig_rax != -1)
        make_call(task);
}

static void make_watched_call(struct task *task, bool foreign)
{
    bool emulated = task->tracing.resumption == RESUME_EMULATING;
    task->stage.foreign_call = foreign;
    if (tracing_stop_at_call_entry(task) && seccomp_allows_call(task, call_architecture(task)))
        make_allowed_call(task);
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

static void finish_restored_call(struct task *task, struct stage stage, int signal)
{
    switch (stage.point) {
    case STAGE_UNWOUND:
        if (seccomp_allows_restored_call(task))
            end_call(task, freezer_repeat_call(task));
        task->caller.progress = (struct call_progress){0};
        break;
    case STAGE_VFORK:
        task_await_vfork_child(task, (int)stage.value);
        end_call(task, stage.value);
        break;
    case STAGE_CALL_ENTRY:
        tracing_inject_signal(task, signal);
        if (!task->killed && seccomp_allows_call(task, call_architecture(task)))
            make_allowed_call(task);
        break;
    case STAGE_CALL_FILTERED:
        if (seccomp_allows_traced_call(task, call_architecture(task)))
            make_allowed_call(task);
        break;
    default:
        end_call(task, stage.value);
    }
    tracing_stop_at_call_exit(task);
}

/* Does the rest of what a restored task was doing. For a new one that is nothing. */
static void leave_stage(struct task *task)
{
    struct stage stage = task->stage;
    int signal = stage.awaits_tracer ? tracing_await_resumption(task, stage.point) : 0;
    struct linux_siginfo info;
    switch (stage.point) {
    case STAGE_BETWEEN_CALLS:
        task_await_continuation(task);
        break;
    case STAGE_SIGNAL:
        if (tracing_choose_signal(task, signal, &info))
            signal_act(task, &info);
        break;
    case STAGE_CALL_EXIT:
        tracing_inject_signal(task, signal);
        break;
    case STAGE_EXIT:
        break;
    default:
        finish_restored_call(task, stage, signal);
    }
}

static void run_until_killed(struct task *task)
{
    if (!uaddr_is_null(task->set_child_tid))
        COPY_OUT(task->set_child_tid, task->tid);
    task->caller.freezing |= task->kernel->freezer.frozen;
    bool must_deliver = task->caller.freezing;
    leave_stage(task);
    task->caller.interrupted |= must_deliver;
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
        while ((!task->started && !task->killed) || kernel->freezer.held)
            fiber_park();
        run_until_killed(task);
        task_exit(task);
    }
    task->caller.fiber = NULL;
    fiber_set_local(NULL);
    kernel->running_fibers--;
    wait_queue_wake(&kernel->drained, EVENTS_ALL);
}
