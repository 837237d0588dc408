/* The clocks that a guest can name, and repeating timers on any of them. Nothing here blocks. */
#pragma once

#include "platform/sched/timer.h"

struct process;
struct task;

enum clock_source { CLOCK_OF_UPTIME, CLOCK_OF_DATE, CLOCK_OF_PROCESS, CLOCK_OF_THREAD };

/* A processor-time clock names its subject by id, so it can outlive it. */
struct guest_clock {
    enum clock_source source;
    bool user_time_only;
    int subject;
    struct kernel *kernel;
};

struct clock_timer;

/* `count` is how many periods have ended since the last call. It runs in no fiber. */
typedef void clock_timer_expired(struct clock_timer *timer, uint64_t count);

/* Zeroed is stopped. Set `clock` and `expired` before starting it. */
struct clock_timer {
    struct guest_clock clock;
    clock_timer_expired *expired;
    int64_t next; /* on its clock; zero while stopped */
    int64_t interval;
    struct timer wakeup;
};
