#include "sentry/fs/event/poll.h"

enum { FEW_LISTENERS = 16 };

struct listener {
    struct waiter waiter;
    struct fiber *fiber;
    struct file *file; /* referenced, to keep its queue; or NULL */
};

static int64_t scan(const struct fdtable *table, struct linux_pollfd *entries, size_t count)
{
    int64_t ready = 0;
    for (size_t index = 0; index < count; index++) {
        struct linux_pollfd *entry = &entries[index];
        entry->returned = 0;
        if (entry->fd < 0)
            continue;
        struct file *file = fdtable_peek(table, entry->fd);
        if (file && !(file->flags & O_PATH))
            entry->returned = (uint16_t)(file_poll(file, entry->events) & entry->events);
        else
            entry->returned = POLLNVAL;
        ready += entry->returned != 0;
    }
    return ready;
}

static void wake_listener(struct waiter *waiter, uint32_t events)
{
    (void)events;
    wait_queue_remove(waiter);
    fiber_wake(CONTAINER_OF(waiter, struct listener, waiter)->fiber);
}

static void listen_to(const struct fdtable *table, const struct linux_pollfd *entry,
                      struct listener *listener)
{
    struct file *file = entry->fd < 0 ? NULL : fdtable_peek(table, entry->fd);
    struct wait_queue *queue = file ? file_queue(file) : NULL;
    *listener = (struct listener){.fiber = fiber_current(), .file = queue ? file_take(file) : NULL};
    if (queue)
        wait_queue_add(queue, &listener->waiter, entry->events, wake_listener);
}

static int sleep_on_all(const struct fdtable *table, const struct linux_pollfd *entries,
                        size_t count, int64_t deadline)
{
    struct listener few[FEW_LISTENERS];
    AUTO_FREE struct listener *many =
        count > FEW_LISTENERS ? NEW_ARRAY(struct listener, count) : NULL;
    struct listener *listeners = count > FEW_LISTENERS ? many : few;
    if (!listeners)
        return -ENOMEM;
    for (size_t index = 0; index < count; index++)
        listen_to(table, &entries[index], &listeners[index]);
    int result = wait_sleep(deadline);
    for (size_t index = 0; index < count; index++) {
        wait_queue_remove(&listeners[index].waiter);
        if (listeners[index].file)
            file_put(listeners[index].file);
    }
    return result;
}

int64_t poll_descriptors(const struct fdtable *table, struct linux_pollfd *entries, size_t count,
                         int64_t deadline)
{
    for (;;) {
        int64_t ready = scan(table, entries, count);
        if (ready)
            return ready;
        if (caller_leaves_wait(deadline))
            return -ERESTARTNOHAND;
        int result = deadline ? sleep_on_all(table, entries, count, deadline) : -ETIMEDOUT;
        if (result < 0)
            return result == -ETIMEDOUT ? 0 : result;
    }
}
