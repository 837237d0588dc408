/*
 * A sandbox's timeout and its budget of processor time. The stand-in keeps both by the host's
 * clocks, so they hold whatever the Sentry does.
 */
#pragma once

#include <sys/types.h>

#include "runsc-shim/policy/limits.h"

enum { EXIT_TIMED_OUT = 124, EXIT_CPU_SPENT = 152 /* as if by SIGXCPU */ };

/* Times are milliseconds of CLOCK_MONOTONIC, and zero is never. */
struct watchdog {
    struct run_limits limits;
    int sentry; /* its folder in /proc; -1 without a budget */
    pid_t gofer;
    long processors;
    int64_t deadline;
    int64_t next_count;
};

/* Call it while the host's /proc is in reach. */
int watchdog_prepare(struct watchdog *watchdog, const struct run_limits *limits, pid_t sentry,
                     pid_t gofer);

/* Starts the timeout, unless it has started. */
void watchdog_start(struct watchdog *watchdog);

/* How long watchdog_check can wait, as a timeout for poll. */
int watchdog_patience(const struct watchdog *watchdog);

/* Once a limit is reached, records that as a failure and gives the exit code. Until then, zero. */
int watchdog_check(struct watchdog *watchdog);
