#include "sentry/kernel/tracing.h"

#include <linux/ptrace.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

void tracing_attach(struct task *tracee, struct task *tracer, bool seized, uint32_t options)
{
    struct tracing *tracing = &tracee->tracing;
    *tracing = (struct tracing){.tracer = tracer,
                                .seized = seized,
                                .options = options,
                                .privileged = caller_capable(CAP_SYS_PTRACE)};
    list_append(&tracer->process->tracees, &tracing->link);
    if (tracee->state == TASK_STOPPED) {
        tracee->state = TASK_ALIVE; /* it stops again, for the tracer */
        task_request_stop(tracee);
        task_wake(tracee);
    }
}

void tracing_resume(struct task *tracee)
{
    if (tracee->state == TASK_TRACED) {
        tracee->state = TASK_ALIVE;
        task_wake(tracee);
    }
}

void tracing_detach(struct task *tracee)
{
    struct tracing *tracing = &tracee->tracing;
    list_remove(&tracing->link);
    *tracing = (struct tracing){.resume_signal = tracing->resume_signal,
                                .was_continued = tracing->was_continued,
                                .info = tracing->info};
    tracing_resume(tracee);
    if (tracee->process->stop_signal)
        task_request_stop(tracee);
    if (tracee->state == TASK_ZOMBIE)
        task_announce_death(tracee);
}

void tracing_request_trap(struct task *tracee)
{
    tracee->tracing.trap_pending = true;
    caller_interrupt(&tracee->caller);
    if (tracee->tracing.listening)
        tracing_resume(tracee);
}

static struct task *first_tracee_of(const struct task *tracer)
{
    LIST_FOR_EACH (struct task, tracee, &tracer->process->tracees, tracing.link) {
        if (tracee->tracing.tracer == tracer)
            return tracee;
    }
    return NULL;
}

void tracing_release_tracees(struct task *tracer)
{
    for (struct task *tracee; (tracee = first_tracee_of(tracer));) {
        if (tracee->tracing.options & PTRACE_O_EXITKILL)
            process_kill(tracee->process, SIGKILL);
        tracing_detach(tracee);
    }
}

bool tracing_borrow_context(struct task *tracee)
{
    mutex_lock(&tracee->context_lent);
    if (tracee->state == TASK_TRACED)
        return true;
    tracing_return_context(tracee);
    return false;
}

void tracing_return_context(struct task *tracee)
{
    mutex_unlock(&tracee->context_lent);
    if (tracee->state != TASK_TRACED)
        task_wake(tracee);
}

/* A reference to a thread of the same memory whose context the caller may now use, or NULL. */
static struct task *enlist_thread(struct task *task)
{
    struct task *current = task_current_or_null();
    if (current && current->mm == task->mm)
        return task_take(current);
    struct task *stopped = task;
    LIST_FOR_EACH (struct task, thread, &task->process->threads, thread_link) {
        if (stopped->state == TASK_TRACED)
            break;
        stopped = thread;
    }
    OWNED(task) held = task_take(stopped);
    return tracing_borrow_context(held) ? MOVE(held) : NULL;
}

static int64_t force_copy(struct task *task, uaddr address, struct span to, struct bytes from)
{
    if (!task->mm)
        return -EFAULT;
    OWNED(mm) mm = mm_take(task->mm);
    OWNED(task) thread = enlist_thread(task);
    int64_t result;
    if (thread && thread->mm == mm)
        result = to.length ? mm_force_read(mm, thread->caller.context, address, to)
                           : mm_force_write(mm, thread->caller.context, address, from);
    else
        result = to.length ? mm_read(mm, address, to) : mm_write(mm, address, from);
    if (thread && thread != task_current_or_null())
        tracing_return_context(thread);
    return result;
}

int64_t task_force_read(struct task *task, uaddr from, struct span to)
{
    return to.length ? force_copy(task, from, to, (struct bytes){0}) : 0;
}

int64_t task_force_write(struct task *task, uaddr to, struct bytes from)
{
    return from.length ? force_copy(task, to, (struct span){0}, from) : 0;
}

int tracing_get_fpu(struct task *task, struct fpu_state *state)
{
    TRY(context_get_fpu(task->caller.context, state));
    span_zero(SPAN_OF(state->software));
    span_copy(SPAN_OF(state->software), BYTES_OF(task->kernel->platform->fpu_features));
    return 0;
}

void tracing_expose_memory(struct task *task)
{
    copy_synchronize();
    mm_stop_patching(task->mm, task->caller.context);
}

struct trap {
    int report;
    int code; /* of the tracer's SIGCHLD */
    const struct linux_siginfo *info;
    uint64_t message;
    int signal; /* what it resumes with if the tracer goes away */
    enum stage_point point;
};

int tracing_await_resumption(struct task *task, enum stage_point point)
{
    struct tracing *tracing = &task->tracing;
    while (task->state == TASK_TRACED || task->context_lent.held)
        task_park(task, point);
    tracing->report = 0;
    tracing->listening = false;
    task_update_interrupted(task);
    return task->killed ? 0 : tracing->resume_signal;
}

/*
 * Gives the signal that it is resumed with. A killed task stops only as it exits, and not for a
 * tracer that is killed too: tasks that trace each other would wait for ever.
 */
static int stop_for_tracer(struct task *task, struct trap trap)
{
    struct tracing *tracing = &task->tracing;
    if (trap.code != CLD_STOPPED)
        tracing_expose_memory(task);
    if (!tracing->tracer)
        return trap.signal;
    if (task->killed && (trap.report >> 8 != PTRACE_EVENT_EXIT || tracing->tracer->killed))
        return 0;

    tracing->trap_pending = tracing->listening = false;
    tracing->report = trap.report;
    tracing->message = trap.message;
    tracing->resume_signal = trap.signal;
    tracing->has_info = trap.info;
    if (trap.info)
        tracing->info = *trap.info;
    task->state = TASK_TRACED;
    signals_hand_over(task, ~task->signals.blocked);
    notify_of_stop(tracing->tracer, task, trap.code, trap.report & 0x7f);
    return tracing_await_resumption(task, trap.point);
}

static int stop_with_details(struct task *task, struct trap trap)
{
    struct linux_siginfo info = siginfo_from_task(task, trap.report & 0x7f, trap.report);
    info.sender.pid = task->tid;
    trap.info = &info;
    return stop_for_tracer(task, trap);
}

bool tracing_stop_for_signal(struct task *task, struct linux_siginfo *info)
{
    task->tracing.info = *info;
    task->tracing.was_continued = false;
    int signal = stop_for_tracer(task, (struct trap){.report = info->signal,
                                                     .code = CLD_TRAPPED,
                                                     .info = info,
                                                     .signal = info->signal,
                                                     .point = STAGE_SIGNAL});
    return tracing_choose_signal(task, signal, info);
}

bool tracing_choose_signal(struct task *task, int signal, struct linux_siginfo *info)
{
    if (!signal)
        return false;
    *info = task->tracing.info;
    if (signal != info->signal) {
        const struct task *tracer = task->tracing.tracer;
        *info = siginfo_from_task(tracer ? tracer : task, signal, SI_USER);
    }
    bool is_overtaken = task->tracing.was_continued && SIGNAL_BIT(signal) & SIGNALS_STOPPING &&
                        signal_action(task->process, signal)->handler.va == LINUX_SIG_DFL;
    if (!(task->signals.blocked & SIGNAL_BIT(signal)))
        return !is_overtaken;
    signal_task(task, info);
    return false;
}

void tracing_stop_for_job_control(struct task *task)
{
    int signal = task->process->stop_signal ? task->process->stop_signal : SIGTRAP;
    if (task->tracing.seized)
        stop_with_details(
            task, (struct trap){.report = signal | PTRACE_EVENT_STOP << 8, .code = CLD_STOPPED});
    else
        stop_for_tracer(task, (struct trap){.report = signal, .code = CLD_STOPPED});
}

void tracing_stop_in_handler(struct task *task)
{
    stop_with_details(task, (struct trap){.report = SIGTRAP, .code = CLD_TRAPPED});
}

void tracing_inject_signal(struct task *task, int signal)
{
    struct linux_siginfo info = siginfo_from_kernel(signal);
    if (signal)
        signal_task(task, &info);
}

static void stop_for_call(struct task *task, uint64_t message, enum stage_point point)
{
    int report = task->tracing.options & PTRACE_O_TRACESYSGOOD ? TRACED_CALL_REPORT : SIGTRAP;
    struct trap trap = {.report = report, .code = CLD_TRAPPED, .message = message, .point = point};
    tracing_inject_signal(task, stop_with_details(task, trap));
}

bool tracing_stop_at_call_entry(struct task *task)
{
    enum resumption resumption = task->tracing.resumption;
    if (resumption != RESUME_FREELY)
        stop_for_call(task, PTRACE_EVENTMSG_SYSCALL_ENTRY,
                      resumption == RESUME_EMULATING ? STAGE_CALL_EXIT : STAGE_CALL_ENTRY);
    return resumption != RESUME_EMULATING && !task->killed;
}

void tracing_stop_at_call_exit(struct task *task)
{
    if (task->tracing.stepping) {
        struct linux_siginfo info = {
            .signal = SIGTRAP, .code = TRAP_BRKPT, .fault.address.va = task_registers(task)->rip};
        signal_force(task, &info);
    } else if (task->tracing.resumption == RESUME_TO_SYSCALL) {
        stop_for_call(task, PTRACE_EVENTMSG_SYSCALL_EXIT, STAGE_CALL_EXIT);
        task->caller.interrupted = true; /* delivery settles an interrupted call */
    }
}

bool tracing_wants_event(const struct task *task, int event)
{
    return task->tracing.options & 1U << event;
}

static enum stage_point stage_of_event(int event)
{
    switch (event) {
    case PTRACE_EVENT_VFORK:
        return STAGE_VFORK;
    case PTRACE_EVENT_SECCOMP:
        return STAGE_CALL_FILTERED;
    case PTRACE_EVENT_EXIT:
        return STAGE_EXIT;
    default:
        return STAGE_CALL_DONE;
    }
}

void tracing_stop_for_event(struct task *task, int event, uint64_t message)
{
    if (!tracing_wants_event(task, event))
        return;
    task->stage.value = event == PTRACE_EVENT_EXEC ? 0 : (int64_t)message;
    stop_with_details(task, (struct trap){.report = SIGTRAP | event << 8,
                                          .code = CLD_TRAPPED,
                                          .message = message,
                                          .point = stage_of_event(event)});
}
