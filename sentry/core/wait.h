/*
 * Waiting. The kernel lock makes "test, then sleep" atomic, so the usual form is
 *
 *     while (!ready(object))
 *         TRY(wait_on(&object->changed, POLLIN, deadline));
 */
#pragma once

#include "abi/linux/errno.h"
#include "platform/base/list.h"
#include "platform/sched/clock.h"
#include "sentry/core/caller.h"

/* Zeroed is empty. It must outlive its waiters. */
struct wait_queue {
    struct list waiters;
};

struct waiter;

/* May not block, and may remove no waiter of the queue but this one. */
typedef void waiter_notified(struct waiter *waiter, uint32_t events);

struct waiter {
    struct list_link link;
    uint32_t events; /* POLL bits of interest */
    waiter_notified *notified;
};

#define EVENTS_ALL UINT32_MAX

void wait_queue_add(struct wait_queue *queue, struct waiter *waiter, uint32_t events,
                    waiter_notified *notified);

/* Accepts a waiter that is on no queue. */
void wait_queue_remove(struct waiter *waiter);

/* Notifies every waiter with an interest in any of `events`. Never blocks. */
void wait_queue_wake(struct wait_queue *queue, uint32_t events);

/*
 * Sleeps until fiber_wake, and may return early. Gives -ERESTARTSYS if the caller is interrupted,
 * else -ETIMEDOUT once the monotonic `deadline` has passed.
 */
int wait_sleep(int64_t deadline);

/* As wait_sleep, and also woken by `events` on the queue. */
int wait_on(struct wait_queue *queue, uint32_t events, int64_t deadline);

/* For waits that end without the guest's help. It may return early. */
void wait_on_uninterruptibly(struct wait_queue *queue);

/*
 * Callers that wait for the same thing, of which one may take it all, form a line. Only the first
 * hears of events, and it wakes the second as it leaves, so an event does not wake them all.
 */
struct place_in_line {
    struct list_link link;
    struct wait_queue moved_up;
};

/* Joins the line unless already in it. Gives the queue to wait on: `queue` for the first. */
struct wait_queue *line_up(struct place_in_line *place, struct list *line,
                           struct wait_queue *queue);
void line_leave(struct place_in_line *place);

#define SCOPED_PLACE(name) __attribute__((cleanup(line_leave))) struct place_in_line name = {0}

/* Excludes other fibers across release points. Zeroed is unlocked; it is not recursive. */
struct mutex {
    bool held;
    struct wait_queue released;
};

/* May block, uninterruptibly: never sleep for a guest event while holding one. */
struct mutex *mutex_lock(struct mutex *mutex);
void mutex_unlock(struct mutex *mutex);
DEFINE_OWNED(mutex, mutex_unlock);

/* Holds the mutex until the scope ends. */
#define SCOPED_LOCK(lock) OWNED(mutex) UNIQUE(locked_) = mutex_lock(lock)
