/* The clocks that a guest can name, and repeating timers on any of them. */
#pragma once

#include "abi/linux/address.h"
#include "abi/linux/time.h"
#include "platform/sched/timer.h"

struct image;
struct task;

enum clock_source { CLOCK_OF_UPTIME, CLOCK_OF_DATE, CLOCK_OF_PROCESS, CLOCK_OF_THREAD };

/* A processor-time clock names its subject by id, so it can outlive it. */
struct guest_clock {
    enum clock_source source;
    bool user_time_only;
    int subject;
    struct kernel *kernel;
};

/* These turn a guest's clock id into a clock. The second refuses one that cannot be waited on. */
int clock_find(struct task *task, int id, struct guest_clock *clock);
int clock_find_for_timer(struct task *task, int id, struct guest_clock *clock);

/* Gives -ESRCH once the subject is gone. */
int64_t clock_read(struct guest_clock clock);

/* The earliest monotonic time that is worth waking at to see whether `clock` has gone this far. */
int64_t clock_next_check(struct guest_clock clock, int64_t remaining);

/* The monotonic time of a guest's uptime or date; NEVER for a null one. May block. */
int64_t deadline_copy_in(uaddr from, enum clock_source source);

/* Saturates at NEVER. */
static inline int64_t time_after(int64_t time, int64_t duration)
{
    return duration > NEVER - time ? NEVER : time + duration;
}

/* A zero value means stopped, and a zero interval means once. */
struct timer_setting {
    int64_t value;
    int64_t interval;
};

int timer_setting_from_guest(struct linux_itimerspec guest, struct timer_setting *setting);
struct linux_itimerspec timer_setting_to_guest(struct timer_setting setting);

struct clock_timer;

/*
 * May not block. A repeating timer then rests until clock_timer_advance, so that periods which
 * nobody looks at cost nothing.
 */
typedef void clock_timer_expired(struct clock_timer *timer);

/* Zeroed is stopped. Set `expired` before starting it. */
struct clock_timer {
    clock_timer_expired *expired;
    struct guest_clock clock;
    int64_t next; /* on its clock; zero while stopped */
    int64_t interval;
    struct timer wakeup;
    struct list_link overdue_link; /* while the freezer keeps it from expiring */
};

/* A time that has passed expires before this returns. */
void clock_timer_set(struct clock_timer *timer, struct guest_clock clock,
                     struct timer_setting setting, bool absolute);
struct timer_setting clock_timer_get(const struct clock_timer *timer);
void clock_timer_stop(struct clock_timer *timer);

/* Sets a resting timer going again. Gives how many more periods have ended since it expired. */
uint64_t clock_timer_advance(struct clock_timer *timer);

/* Expires the timer if its time has come, and else has it woken then. */
void clock_timer_check(struct clock_timer *timer);

/* May block. A loaded timer has its `expired` set, and runs once the freezer lets it. */
int guest_clock_visit(struct image *image, struct guest_clock *clock);
int clock_timer_visit(struct image *image, struct clock_timer *timer);
