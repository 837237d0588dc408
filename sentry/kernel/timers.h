/* The timers that send a process signals: interval timers, POSIX timers and RLIMIT_CPU. */
#pragma once

#include "sentry/kernel/clocks.h"

struct process;
struct queued_signal;

enum { INTERVAL_TIMER_COUNT = 3 };

struct interval_timer {
    struct clock_timer timer;
    struct process *process;
    int signal;
};

/* Zeroed has none. */
struct process_timers {
    struct interval_timer intervals[INTERVAL_TIMER_COUNT]; /* by the ITIMER_ constants */
    struct clock_timer processor_limit;
    struct tree posix; /* by id */
    int next_id;
    int last_sampled; /* the thread that a timer of processor time chose last */
    bool ended;       /* the process is exiting, so another that sets its limit starts nothing */
};

void interval_timer_set(struct process *process, int which, struct timer_setting setting);

/* Call whenever RLIMIT_CPU has changed. */
void timers_apply_processor_limit(struct process *process);

struct posix_timer;

/* Gives its id. Without an event it sends SIGALRM. */
int posix_timer_create(struct process *process, struct guest_clock clock,
                       const struct linux_sigevent *event);

/* Borrowed until the next release point, or NULL. */
struct posix_timer *posix_timer_find(struct process *process, int id);

int posix_timer_set(struct posix_timer *timer, struct timer_setting setting, bool absolute);
struct timer_setting posix_timer_get(const struct posix_timer *timer);

/* How many expiries the last signal that was delivered stood for, beyond its own. */
int posix_timer_overrun(const struct posix_timer *timer);

/* What it queues. */
struct queued_signal *posix_timer_entry(struct posix_timer *timer);

void posix_timer_delete(struct posix_timer *timer);

/* For exec and for exit. */
void timers_delete_posix(struct process *process);
void timers_end(struct process *process);

/* For a process that has a live thread. May block. */
int timers_visit(struct image *image, struct process *process);
