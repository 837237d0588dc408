/* What the tests of clocks, timers, futexes and IPC share. */
#pragma once

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

#define UNMAPPED ((void *)4096)

/* Runs the statements in a child that then exits with zero, and yields its id. */
#define IN_CHILD(...)   \
    (MUST(fork()) ?: ({ \
        __VA_ARGS__;    \
        _exit(0);       \
        0;              \
    }))

static inline int64_t nanoseconds_of(struct timespec time)
{
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec timespec_of(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

static inline int64_t now_on(clockid_t clock)
{
    struct timespec time;
    MUST(clock_gettime(clock, &time));
    return nanoseconds_of(time);
}

static inline struct timespec time_from_now(clockid_t clock, int64_t nanoseconds)
{
    return timespec_of(now_on(clock) + nanoseconds);
}

static inline void compute_briefly(void)
{
    for (volatile int round = 0; round < 200000; round++)
        continue;
}

/* Uses this much of the thread's processor time. */
static inline void compute_for(int64_t nanoseconds)
{
    int64_t end = now_on(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
    while (now_on(CLOCK_THREAD_CPUTIME_ID) < end)
        compute_briefly();
}

static inline void *shared_page(void)
{
    return MUST(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
}

static inline void ignore_signal(int signal)
{
    (void)signal;
}

/* Makes the signal interrupt calls, and do nothing else. */
static inline void catch_quietly(int signal, int flags)
{
    MUST(sigaction(signal, &(struct sigaction){.sa_handler = ignore_signal, .sa_flags = flags},
                   NULL));
}

static inline sigset_t block_signal(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
    return set;
}
