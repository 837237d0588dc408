/* Stopping and continuing a process. A stop is complete once each thread has joined it. */
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

void task_request_stop(struct task *task)
{
    if (task->stop_pending || task->killed || task_has_exited(task))
        return;
    task->stop_pending = true;
    task->process->threads_to_stop++;
    caller_interrupt(&task->caller);
}

static void notify_parent(struct process *process, int code, int signal)
{
    if (process->parent)
        notify_of_stop(process->parent_thread, process->leader, code, signal);
}

void task_cancel_stop(struct task *task)
{
    struct process *process = task->process;
    if (!task->stop_pending)
        return;
    task->stop_pending = false;
    if (--process->threads_to_stop || !process->stop_signal || process->stopped)
        return;
    process->stopped = true;
    process->stop_reportable = true;
    process->continue_reportable = false;
    if (process->on_stop)
        process->on_stop(process->on_exit_argument, process->stop_signal);
    const struct task *tracer = process->leader->tracing.tracer;
    if (!tracer || tracer->process != process->parent)
        notify_parent(process, CLD_STOPPED, process->stop_signal);
}

void process_begin_stop(struct process *process, int signal)
{
    if (process->exiting)
        return;
    if (!process->stopped)
        process->stop_signal = signal;
    LIST_FOR_EACH (struct task, thread, &process->threads, thread_link) {
        if (thread->state != TASK_STOPPED)
            task_request_stop(thread);
    }
}

void task_await_continuation(struct task *task)
{
    while (task->state == TASK_STOPPED)
        task_park(task, STAGE_BETWEEN_CALLS);
}

void task_join_stop(struct task *task)
{
    task_cancel_stop(task);
    if (task->tracing.tracer) {
        tracing_stop_for_job_control(task);
        return;
    }
    task->state = TASK_STOPPED;
    task_await_continuation(task);
}

void process_continue(struct process *process)
{
    signals_discard(process, SIGNALS_STOPPING);
    int stop_signal = process->stop_signal;
    bool was_stopped = process->stopped;
    process->stop_signal = 0;
    process->stopped = false;
    LIST_FOR_EACH (struct task, thread, &process->threads, thread_link) {
        task_cancel_stop(thread);
        thread->tracing.was_continued = true;
        if (thread->state == TASK_STOPPED) {
            thread->state = TASK_ALIVE;
            task_wake(thread);
        }
        if (thread->tracing.seized)
            tracing_request_trap(thread);
    }
    if (!stop_signal)
        return;
    process->stop_reportable = false;
    process->continue_reportable = true;
    notify_parent(process, was_stopped ? CLD_CONTINUED : CLD_STOPPED,
                  was_stopped ? SIGCONT : stop_signal);
}
