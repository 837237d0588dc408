/* Signal actions, masks and queues in a checkpoint. */
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/task_image.h"

static int describe_handlers(struct image *image, struct signal_handlers **handlers)
{
    if (image->loading && !(*handlers = signal_handlers_create(NULL)))
        return -ENOMEM;
    for (int signal = 1; signal <= LINUX_SIGNAL_MAX; signal++) {
        if (SIGNAL_BIT(signal) & SIGNALS_UNBLOCKABLE)
            continue;
        struct linux_sigaction *action = &(*handlers)->actions[signal - 1];
        image_address(image, &action->handler);
        VISIT(image, action->flags);
        image_address(image, &action->restorer);
        VISIT(image, action->mask);
    }
    return image->error;
}

static struct signal_handlers *signal_handlers_take(struct signal_handlers *handlers)
{
    refcount_take(&handlers->references);
    return handlers;
}

static int signal_handlers_visit(struct image *image, struct signal_handlers **object);
DEFINE_VISIT(signal_handlers, describe_handlers, signal_handlers_take, signal_handlers_put);

/* Only a POSIX timer owns its entry, and the entry's details name the timer. */
static int load_entry(struct image *image, struct process *process, struct signal_queue *queue,
                      const struct linux_siginfo *info, bool owned)
{
    struct queued_signal *entry = NULL;
    if (owned) {
        struct posix_timer *timer = posix_timer_find(process, info->timer.id);
        entry = timer ? posix_timer_entry(timer) : NULL;
        if (!entry || signal_entry_is_queued(entry) || entry->info.signal != info->signal)
            return image_require(image, false, "timer's signal");
    } else {
        entry = NEW(struct queued_signal);
        if (!entry)
            return -ENOMEM;
        entry->info = *info;
        process->kernel->queued_signals++;
    }
    list_append(&queue->entries, &entry->link);
    return 0;
}

static int visit_queue(struct image *image, struct process *process, struct signal_queue *queue)
{
    VISIT(image, queue->pending);
    struct list_link *link = queue->entries.first;
    for (size_t left = image_count(image, queue->entries.length, SIZE_MAX); left; left--) {
        struct queued_signal *entry = LINK_OWNER(link, struct queued_signal, link);
        struct linux_siginfo info = entry ? entry->info : (struct linux_siginfo){0};
        VISIT_ABI(image, info);
        bool owned = image_unsigned(image, entry && entry->taken, true);
        TRY(image_require(image,
                          signal_is_valid(info.signal) && queue->pending & SIGNAL_BIT(info.signal),
                          "queued signal"));
        if (link)
            link = link->next;
        else
            TRY(load_entry(image, process, queue, &info, owned));
    }
    return image->error;
}

int process_signals_visit(struct image *image, struct process *process)
{
    OWNED(signal_handlers) handlers =
        image->loading ? NULL : signal_handlers_take(process->signals.handlers);
    signal_handlers_visit(image, &handlers);
    TRY(image_require(image, handlers, "signal actions"));
    signal_handlers_put(process->signals.handlers);
    process->signals.handlers = MOVE(handlers);
    return visit_queue(image, process, &process->signals.queue);
}

int task_signals_visit(struct image *image, struct task *task)
{
    struct task_signals *signals = &task->signals;
    VISIT(image, signals->blocked);
    signals->blocked &= ~SIGNALS_UNBLOCKABLE;
    VISIT(image, signals->saved);
    VISIT(image, signals->has_saved);
    VISIT_ABI(image, signals->alternate_stack);
    VISIT(image, signals->trap_number);
    VISIT(image, signals->error_code);
    VISIT(image, signals->fault_address);
    return visit_queue(image, task->process, &signals->queue);
}
