/* A thread's scheduling attributes. They are checked and reported, but the host does not see them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct task;

enum {
    NICE_MIN = -20,
    NICE_MAX = 19,
    NICE_BASE = 20, /* RLIMIT_NICE and getpriority count down from this */
};

enum { PROCESSORS_MAX = 1024, PROCESSOR_WORDS = PROCESSORS_MAX / 64 };

struct processor_set {
    uint64_t words[PROCESSOR_WORDS];
};

/* Zeroed is the default. */
struct scheduling {
    int policy;
    int priority; /* of a real-time policy */
    int nice;
    bool reset_on_fork;
    int io_priority;
    uint64_t timer_slack;         /* zero stands for the default */
    uint64_t default_timer_slack; /* zero stands for Linux's */
    struct processor_set excluded;
};

uint64_t scheduling_timer_slack(const struct scheduling *scheduling);

struct processor_set processors_below(unsigned count);

/* Gives false, and leaves the set as it is, if none would be left. */
bool processors_exclude(struct processor_set *set, const struct processor_set *excluded);

/* The processors that the thread may use: all, if those that it chose have gone offline. */
struct processor_set scheduling_affinity(const struct task *task);

bool policy_is_real_time(int policy);

struct scheduling scheduling_inherit(const struct scheduling *parent);

/* Whether the current caller owns the target, and has every capability that it has. */
bool scheduling_may_change(const struct task *target);

int nice_clamp(int nice);
bool nice_is_within_limit(const struct task *target, int nice);
