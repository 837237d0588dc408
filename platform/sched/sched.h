/*
 * Fibers, run by a few worker threads under one kernel lock.
 *
 * All Sentry code runs with the lock held, so it is atomic between release points: fiber_park,
 * fiber_yield and HOST_CALL. A function that can reach one says "may block" in its comment.
 * A fiber can resume on another thread, so it uses nothing thread-local, errno included.
 */
#pragma once

#include "platform/base/heap.h"

enum { FIBER_STACK_BYTES = 256 * 1024 };

struct fiber;

/* Starts a fiber, which ends when `entry` returns. It is charged to the current budget. */
struct fiber *fiber_spawn(void (*entry)(void *argument), void *argument);

/* NULL in a timer or watch callback, and before sched_run. */
struct fiber *fiber_current(void);

/* One pointer for the fiber's owner; NULL at first and outside a fiber. */
void *fiber_local(void);
void fiber_set_local(void *local);

/* Sleeps until fiber_wake. It can return early, so call it in a loop that tests a condition. */
void fiber_park(void);

/* Never blocks. Waking a fiber that is not parked makes its next park return at once. */
void fiber_wake(struct fiber *fiber);

/* Lets other fibers and waiting workers run. A long loop calls this now and then. */
void fiber_yield(void);

enum host_wait {
    HOST_BRIEF, /* usually microseconds; another worker steps in only if it drags on */
    HOST_LONG,  /* expected to sleep, as fsync does; another worker steps in at once */
};

struct fiber *host_call_begin(enum host_wait wait);
void host_call_end(struct fiber *fiber);

/*
 * Evaluates `expression` with the kernel lock released. It may touch only memory that no other
 * fiber can change or free, and may not use the heap. Outside a fiber the lock stays held.
 */
#define HOST_CALL(wait, expression)                     \
    ({                                                  \
        struct fiber *calling_ = host_call_begin(wait); \
        __auto_type returned_ = (expression);           \
        host_call_end(calling_);                        \
        returned_;                                      \
    })

/* Makes the descriptors that the scheduler needs and takes the kernel lock. Call it first. */
int sched_init(void);

/* Starts the worker threads, which wait for sched_run. Without it, one thread runs everything. */
int sched_start_workers(void);

/* Becomes a worker, until sched_stop. With workers it never returns: end the process instead. */
void sched_run(void);
void sched_stop(void);

/* How many processors the sandbox may use. */
unsigned sched_processor_count(void);

/* How many of them it can keep busy at once, given the quota of the Sentry's cgroup; maybe none. */
unsigned sched_affordable_processors(void);
void sched_set_affordable_processors(uint64_t count);
