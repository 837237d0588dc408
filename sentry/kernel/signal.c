/* Sending signals, and choosing the thread that takes one. */
#include <poll.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

static bool is_dropped(const struct task *task, int signal)
{
    const struct process *process = task->process;
    if (task->signals.blocked & SIGNAL_BIT(signal) || (task->tracing.tracer && signal != SIGKILL))
        return false;
    return signal_action_ignores(process, signal) ||
           (process->unkillable && signal_action(process, signal)->handler.va == LINUX_SIG_DFL);
}

/* Does what a signal does even if it is ignored, and gives whether it is to be queued. */
static bool prepare(struct task *task, int signal)
{
    struct process *process = task->process;
    if (process->exiting) {
        if (signal == SIGKILL)
            process_hasten_exit(process);
        return false;
    }
    if (SIGNAL_BIT(signal) & SIGNALS_STOPPING)
        signals_discard(process, SIGNAL_BIT(SIGCONT));
    else if (signal == SIGCONT)
        process_continue(process);
    return task->state != TASK_DEAD && !is_dropped(task, signal);
}

static signal_set signals_accepted(const struct task *task)
{
    return task->state == TASK_ALIVE && !task->killed
               ? ~task->signals.blocked | task->signals.awaited
               : 0;
}

static struct task *choose_thread(struct task *preferred, int signal)
{
    if (signals_accepted(preferred) & SIGNAL_BIT(signal))
        return preferred;
    LIST_FOR_EACH (struct task, thread, &preferred->process->threads, thread_link) {
        if (signals_accepted(thread) & SIGNAL_BIT(signal))
            return thread;
    }
    return NULL;
}

/* Whether nothing but the death of the process can come of it, so that there is no need to wait. */
static bool kills_at_once(const struct task *task, int signal)
{
    signal_set exempt = SIGNALS_HARMLESS | SIGNALS_STOPPING | SIGNALS_DUMPING;
    return signal_action(task->process, signal)->handler.va == LINUX_SIG_DFL &&
           !(SIGNAL_BIT(signal) & (exempt | task->signals.blocked)) && !task->tracing.tracer;
}

/* A `shared` signal is for the whole process. */
static void announce(struct task *task, bool shared, int signal)
{
    struct process *process = task->process;
    wait_queue_wake(&process->kernel->signal_arrived, POLLIN);
    if (signal == SIGKILL) {
        process_kill(process, signal);
        return;
    }
    if (shared)
        task = choose_thread(task, signal);
    if (!task || !(signals_accepted(task) & SIGNAL_BIT(signal)))
        return;
    if (kills_at_once(task, signal))
        process_kill(process, signal);
    else
        caller_interrupt(&task->caller);
}

static struct signal_queue *queue_of(struct task *task, bool shared)
{
    return shared ? &task->process->signals.queue : &task->signals.queue;
}

static int enqueue(struct task *task, bool shared, const struct linux_siginfo *info)
{
    struct signal_queue *queue = queue_of(task, shared);
    if (info->signal < LINUX_SIGRTMIN && queue->pending & SIGNAL_BIT(info->signal))
        return 0;
    TRY(signal_queue_add(queue, task->process, info));
    announce(task, shared, info->signal);
    return 0;
}

int signal_task(struct task *task, const struct linux_siginfo *info)
{
    if (task->kernel->freezer.held)
        return freezer_keep_signal(task->process, task, info);
    return prepare(task, info->signal) ? enqueue(task, false, info) : 0;
}

int signal_process_of(struct task *task, const struct linux_siginfo *info)
{
    if (task->kernel->freezer.held)
        return freezer_keep_signal(task->process, NULL, info);
    return prepare(task, info->signal) ? enqueue(task, true, info) : 0;
}

int signal_process(struct process *process, const struct linux_siginfo *info)
{
    return process->leader ? signal_process_of(process->leader, info) : 0;
}

void signal_from_outside(struct process *process, int signal)
{
    struct linux_siginfo info = {.signal = signal, .code = SI_USER};
    if (signal == SIGKILL && !process->exiting) {
        process_kill(process, signal);
    } else if (signal == SIGSTOP && !process->exiting && !process->kernel->freezer.held) {
        signals_discard(process, SIGNAL_BIT(SIGCONT));
        enqueue(process->leader, true, &info);
    } else {
        signal_process_among_many(process, &info);
    }
}

int signal_process_among_many(struct process *process, const struct linux_siginfo *info)
{
    signal_set *sent = &process->signals.sent_during_fork;
    if (SIGNAL_BIT(info->signal) & SIGNALS_STOPPING)
        *sent &= ~SIGNAL_BIT(SIGCONT);
    else if (info->signal == SIGCONT)
        *sent &= ~SIGNALS_STOPPING;
    *sent |= SIGNAL_BIT(info->signal);
    return signal_process(process, info);
}

void signal_group(struct process_group *group, int signal)
{
    struct linux_siginfo info = siginfo_from_kernel(signal);
    LIST_FOR_EACH (struct process, member, &group->members, group_link)
        signal_process_among_many(member, &info);
}

void signal_force(struct task *task, const struct linux_siginfo *info)
{
    struct linux_sigaction *action = signal_action(task->process, info->signal);
    if (signal_is_blocked_or_ignored(task, info->signal)) {
        action->handler.va = LINUX_SIG_DFL;
        task->signals.blocked &= ~SIGNAL_BIT(info->signal);
    }
    if (action->handler.va == LINUX_SIG_DFL && !task->tracing.tracer)
        task->process->unkillable = false;
    signal_task(task, info);
    task_update_interrupted(task); /* it may have been pending already, and blocked */
}

bool signal_send_entry(struct task *task, bool shared, struct queued_signal *entry)
{
    int signal = entry->info.signal;
    if (!prepare(task, signal))
        return false;
    struct signal_queue *queue = queue_of(task, shared);
    list_append(&queue->entries, &entry->link);
    queue->pending |= SIGNAL_BIT(signal);
    announce(task, shared, signal);
    return true;
}

void signals_hand_over(struct task *task, signal_set signals)
{
    signals &= task->process->signals.queue.pending;
    if (!signals)
        return;
    LIST_FOR_EACH (struct task, thread, &task->process->threads, thread_link) {
        if (thread != task && signals & signals_accepted(thread)) {
            signals &= ~signals_accepted(thread);
            caller_interrupt(&thread->caller);
        }
    }
}

bool signal_permitted(const struct task *sender, const struct task *target, int signal)
{
    const struct identity *ours = &sender->caller.credentials->user;
    const struct identity *theirs = &target->caller.credentials->user;
    return sender->process == target->process || ours->effective == theirs->saved ||
           ours->effective == theirs->real || ours->real == theirs->saved ||
           ours->real == theirs->real ||
           credentials_capable(sender->caller.credentials, CAP_KILL) ||
           (signal == SIGCONT && target->process->group &&
            sender->process->group->session == target->process->group->session);
}
