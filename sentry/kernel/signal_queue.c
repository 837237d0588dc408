/* Pending signals, masks and actions. */
#include <sys/resource.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"

#define KNOWN_ACTION_FLAGS                                                             \
    (SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | \
     SA_RESETHAND | LINUX_SA_EXPOSE_TAGBITS | LINUX_SA_RESTORER)

struct signal_handlers *signal_handlers_create(const struct signal_handlers *original)
{
    struct signal_handlers *handlers = NEW(struct signal_handlers);
    if (!handlers)
        return NULL;
    if (original)
        *handlers = *original;
    handlers->references = REFCOUNT_ONE;
    return handlers;
}

void signal_handlers_put(struct signal_handlers *handlers)
{
    if (refcount_drop(&handlers->references))
        heap_free(handlers);
}

void signal_handlers_reset(struct signal_handlers *handlers)
{
    for (size_t index = 0; index < ARRAY_LENGTH(handlers->actions); index++) {
        struct linux_sigaction *action = &handlers->actions[index];
        bool ignored = action->handler.va == LINUX_SIG_IGN;
        *action = (struct linux_sigaction){.handler.va = ignored ? LINUX_SIG_IGN : LINUX_SIG_DFL};
    }
}

void signal_set_action(struct process *process, int signal, struct linux_sigaction action)
{
    action.flags &= KNOWN_ACTION_FLAGS;
    action.mask &= ~SIGNALS_UNBLOCKABLE;
    *signal_action(process, signal) = action;
    if (signal_action_ignores(process, signal))
        signals_discard(process, SIGNAL_BIT(signal));
}

bool signal_action_ignores(const struct process *process, int signal)
{
    uint64_t handler = signal_action(process, signal)->handler.va;
    return handler == LINUX_SIG_IGN ||
           (handler == LINUX_SIG_DFL && SIGNAL_BIT(signal) & SIGNALS_HARMLESS);
}

static signal_set signals_with_handler(const struct process *process, uint64_t lowest,
                                       uint64_t highest)
{
    signal_set signals = 0;
    for (int signal = 1; signal <= LINUX_SIGNAL_MAX; signal++) {
        uint64_t handler = signal_action(process, signal)->handler.va;
        if (lowest <= handler && handler <= highest)
            signals |= SIGNAL_BIT(signal);
    }
    return signals;
}

signal_set signals_ignored(const struct process *process)
{
    return signals_with_handler(process, LINUX_SIG_IGN, LINUX_SIG_IGN);
}

signal_set signals_caught(const struct process *process)
{
    return signals_with_handler(process, LINUX_SIG_IGN + 1, UINT64_MAX);
}

bool signal_is_blocked_or_ignored(const struct task *task, int signal)
{
    return task->signals.blocked & SIGNAL_BIT(signal) ||
           signal_action(task->process, signal)->handler.va == LINUX_SIG_IGN;
}

int signal_queue_add(struct signal_queue *queue, struct process *process,
                     const struct linux_siginfo *info)
{
    struct kernel *kernel = process->kernel;
    bool real_time = info->signal >= LINUX_SIGRTMIN;
    bool allowed = (!real_time && info->code >= 0) ||
                   kernel->queued_signals < process->limits.of[RLIMIT_SIGPENDING].soft;
    struct queued_signal *entry = allowed ? NEW(struct queued_signal) : NULL;
    if (entry) {
        entry->info = *info;
        list_append(&queue->entries, &entry->link);
        kernel->queued_signals++;
    } else if (real_time && info->code != SI_USER) {
        return -EAGAIN;
    }
    queue->pending |= SIGNAL_BIT(info->signal);
    return 0;
}

static struct queued_signal *find_entry(const struct signal_queue *queue, int signal)
{
    LIST_FOR_EACH (struct queued_signal, entry, &queue->entries, link) {
        if (entry->info.signal == signal)
            return entry;
    }
    return NULL;
}

static void unlink_entry(struct signal_queue *queue, struct queued_signal *entry)
{
    list_remove(&entry->link);
    if (!find_entry(queue, entry->info.signal))
        queue->pending &= ~SIGNAL_BIT(entry->info.signal);
}

static void finish_entry(struct kernel *kernel, struct queued_signal *entry,
                         struct linux_siginfo *delivered)
{
    if (entry->taken) {
        entry->taken(entry, delivered);
        return;
    }
    kernel->queued_signals--;
    heap_free(entry);
}

void signal_cancel_entry(struct process *process, struct queued_signal *entry)
{
    (void)process;
    if (signal_entry_is_queued(entry))
        unlink_entry(CONTAINER_OF(entry->link.list, struct signal_queue, entries), entry);
}

void signal_queue_discard(struct signal_queue *queue, struct kernel *kernel, signal_set signals)
{
    if (!(queue->pending & signals))
        return;
    queue->pending &= ~signals;
    LIST_FOR_EACH (struct queued_signal, entry, &queue->entries, link) {
        if (SIGNAL_BIT(entry->info.signal) & signals) {
            list_remove(&entry->link);
            finish_entry(kernel, entry, NULL);
        }
    }
}

void signals_discard(struct process *process, signal_set signals)
{
    signal_queue_discard(&process->signals.queue, process->kernel, signals);
    LIST_FOR_EACH (struct task, thread, &process->threads, thread_link)
        signal_queue_discard(&thread->signals.queue, process->kernel, signals);
}

static bool take_from(struct signal_queue *queue, struct kernel *kernel, signal_set wanted,
                      struct linux_siginfo *info)
{
    signal_set ready = queue->pending & wanted;
    if (!ready)
        return false;
    if (ready & SIGNALS_SYNCHRONOUS)
        ready &= SIGNALS_SYNCHRONOUS;
    int signal = __builtin_ctzll(ready) + 1;
    struct queued_signal *entry = find_entry(queue, signal);
    if (entry) {
        *info = entry->info;
        unlink_entry(queue, entry);
        finish_entry(kernel, entry, info);
    } else {
        *info = (struct linux_siginfo){.signal = signal, .code = SI_USER};
        queue->pending &= ~SIGNAL_BIT(signal);
    }
    return true;
}

bool signal_take(struct task *task, signal_set wanted, struct linux_siginfo *info)
{
    bool taken = take_from(&task->signals.queue, task->kernel, wanted, info) ||
                 take_from(&task->process->signals.queue, task->kernel, wanted, info);
    task_update_interrupted(task);
    return taken;
}

void task_update_interrupted(struct task *task)
{
    task->caller.interrupted = task->killed || task->stop_pending || task->caller.freezing ||
                               task->tracing.trap_pending ||
                               signals_pending(task) & ~task->signals.blocked;
}

void signal_set_mask(struct task *task, signal_set blocked)
{
    blocked &= ~SIGNALS_UNBLOCKABLE;
    signal_set newly_blocked = blocked & ~task->signals.blocked;
    task->signals.blocked = blocked;
    signals_hand_over(task, newly_blocked);
    task_update_interrupted(task);
}

int signal_begin_temporary_mask(struct task *task, uaddr mask, size_t size)
{
    if (uaddr_is_null(mask))
        return 0;
    signal_set blocked;
    if (size != sizeof(blocked))
        return -EINVAL;
    TRY(COPY_IN(blocked, mask));
    task->signals.saved = task->signals.blocked;
    task->signals.has_saved = true;
    signal_set_mask(task, blocked);
    return 0;
}

int64_t signal_end_temporary_mask(struct task *task, int64_t result)
{
    if (!task->signals.has_saved)
        return result;
    if (result == -EINTR || result_asks_for_restart(result)) {
        task->caller.interrupted = true; /* delivery restores the mask, even with nothing to do */
    } else {
        task->signals.has_saved = false;
        signal_set_mask(task, task->signals.saved);
    }
    return result;
}

struct linux_siginfo siginfo_from_task(const struct task *sender, int signal, int code)
{
    return (struct linux_siginfo){
        .signal = signal,
        .code = code,
        .sender = {.pid = sender->process->pid, .uid = sender->caller.credentials->user.real}};
}

int siginfo_copy_out(uaddr to, const struct linux_siginfo *info)
{
    struct linux_full_siginfo full = {.kept = *info};
    return COPY_OUT(to, full);
}

int siginfo_copy_in(struct linux_siginfo *info, uaddr from)
{
    return COPY_IN(*info, from);
}
