/* One-shot timers on the monotonic clock. */
#pragma once

#include "platform/base/tree.h"
#include "platform/sched/clock.h"

struct timer;

/* Runs under the kernel lock but in no fiber, so it may not block. It may restart the timer. */
typedef void timer_expired(struct timer *timer);

/* Zeroed is stopped. */
struct timer {
    struct tree_link link;
    timer_expired *expired;
};

/* Replaces any earlier deadline. NEVER only stops the timer. */
void timer_start(struct timer *timer, int64_t deadline, timer_expired *expired);

/* Once this returns, the callback will not run. Accepts a stopped timer. */
void timer_stop(struct timer *timer);

static inline bool timer_is_running(const struct timer *timer)
{
    return tree_is_linked(&timer->link);
}

/*
 * For a restore, before any guest runs: moves the monotonic clock on to `time`, unless it is past
 * that. Running timers keep what is left of their time.
 */
void timers_skip_to(int64_t time);

/* A deadline for periodic work, so that timers whose periods divide each other fire together. */
static inline int64_t clock_next_multiple(int64_t period)
{
    return (clock_monotonic() / period + 1) * period;
}
