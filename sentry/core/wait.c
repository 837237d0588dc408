#include "sentry/core/wait.h"

#include "platform/sched/time_page.h"
#include "platform/sched/timer.h"

struct sleeper {
    struct waiter waiter;
    struct timer timer;
    struct fiber *fiber;
};

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter, uint32_t events,
                    waiter_notified *notified)
{
    waiter->events = events;
    waiter->notified = notified;
    list_append(&queue->waiters, &waiter->link);
}

void wait_queue_remove(struct waiter *waiter)
{
    list_remove(&waiter->link);
}

void wait_queue_wake(struct wait_queue *queue, uint32_t events)
{
    LIST_FOR_EACH (struct waiter, waiter, &queue->waiters, link) {
        if (waiter->events & events)
            waiter->notified(waiter, events);
    }
}

static void wake_on_event(struct waiter *waiter, uint32_t events)
{
    (void)events;
    wait_queue_remove(waiter);
    fiber_wake(CONTAINER_OF(waiter, struct sleeper, waiter)->fiber);
}

static void wake_on_deadline(struct timer *timer)
{
    fiber_wake(CONTAINER_OF(timer, struct sleeper, timer)->fiber);
}

static void park_resting(void)
{
    struct caller *caller = caller_current();
    if (caller && caller->context)
        context_rest(caller->context);
    fiber_park();
}

int wait_sleep(int64_t deadline)
{
    struct caller *caller = caller_current();
    if (caller->interrupted && caller_leaves_wait(deadline))
        return -ERESTARTSYS;
    if (deadline != NEVER && deadline <= clock_monotonic())
        return -ETIMEDOUT;
    struct sleeper sleeper = {.fiber = fiber_current()};
    timer_start(&sleeper.timer, deadline, wake_on_deadline);
    caller->sleeping = true;
    caller->slept_at = caller->slept_at ?: ticks_now();
    park_resting();
    caller->sleeping = false;
    if (!caller->freezing)
        caller->slept_at = 0;
    timer_stop(&sleeper.timer);
    return 0; /* the caller tests its condition once more before it hears of anything else */
}

int wait_on(struct wait_queue *queue, uint32_t events, int64_t deadline)
{
    struct sleeper sleeper = {.fiber = fiber_current()};
    wait_queue_add(queue, &sleeper.waiter, events, wake_on_event);
    int result = wait_sleep(deadline);
    wait_queue_remove(&sleeper.waiter);
    return result;
}

void wait_on_uninterruptibly(struct wait_queue *queue)
{
    struct sleeper sleeper = {.fiber = fiber_current()};
    wait_queue_add(queue, &sleeper.waiter, EVENTS_ALL, wake_on_event);
    park_resting();
    wait_queue_remove(&sleeper.waiter);
}

struct wait_queue *line_up(struct place_in_line *place, struct list *line, struct wait_queue *queue)
{
    if (!list_is_linked(&place->link))
        list_append(line, &place->link);
    return place->link.previous ? &place->moved_up : queue;
}

void line_leave(struct place_in_line *place)
{
    struct list_link *heir = place->link.previous ? NULL : place->link.next;
    list_remove(&place->link);
    if (heir)
        wait_queue_wake(&CONTAINER_OF(heir, struct place_in_line, link)->moved_up, EVENTS_ALL);
}

struct mutex *mutex_lock(struct mutex *mutex)
{
    while (mutex->held)
        wait_on_uninterruptibly(&mutex->released);
    mutex->held = true;
    return mutex;
}

void mutex_unlock(struct mutex *mutex)
{
    CHECK(mutex->held);
    mutex->held = false;
    struct waiter *next = LIST_FRONT(&mutex->released.waiters, struct waiter, link);
    if (next)
        next->notified(next, EVENTS_ALL);
}
