/* The timers that send a process signals: interval timers, POSIX timers and RLIMIT_CPU. */
#pragma once

#include "sentry/kernel/clocks.h"

enum { INTERVAL_TIMER_COUNT = 3 };

struct interval_timer {
    struct clock_timer timer;
    struct process *process;
    int signal;
};

/* Zeroed has none. */
struct process_timers {
    struct interval_timer intervals[INTERVAL_TIMER_COUNT];
    struct clock_timer processor_limit;
    struct tree posix; /* by id */
    int next_id;
};
