/*
 * Whoever the running fiber works for: the part of a task that the layers below the task see.
 * A fiber of the Sentry's own that uses files or waits has a caller too, without a context.
 */
#pragma once

#include "platform/platform.h"
#include "platform/sched/sched.h"

struct caller;

/* How a caller's addresses are reached. Both give the bytes moved before a fault, or -EFAULT. */
struct user_memory {
    int64_t (*read)(struct user_memory *memory, struct context *context, uaddr from,
                    struct span to);
    int64_t (*write)(struct user_memory *memory, struct context *context, uaddr to,
                     struct bytes from);
    bool (*is_writable)(struct user_memory *memory, uaddr start, size_t length);
    bool is_observed; /* by a debugger, so no copy may be early or late */
};

struct caller {
    struct fiber *fiber;
    struct credentials *credentials;
    struct context *context;
    struct user_memory *memory;
    bool interrupted;   /* a signal or stop is pending, so interruptible waits end */
    bool sleeping;      /* in wait_sleep */
    bool may_use_spare; /* of its budget; tasks that it makes inherit this */

    /* Optional: raises a signal that the current call caused, such as SIGPIPE or SIGXFSZ. */
    void (*raise)(struct caller *caller, int signal);
    /* Optional: the soft value of one of the RLIMIT_ resources. */
    uint64_t (*limit)(struct caller *caller, int resource);
    /* Optional: whether the host kills a process of its container at some amount of memory. */
    bool (*has_memory_limit)(struct caller *caller);
};

/* Makes the running fiber work for `caller`. */
void caller_enter(struct caller *caller);

static inline struct caller *caller_current(void)
{
    return fiber_local();
}

static inline bool caller_may_use_spare(void)
{
    return caller_current() && caller_current()->may_use_spare;
}

/* Sets `interrupted`, and gets the caller out of its wait or out of guest code. Never blocks. */
void caller_interrupt(struct caller *caller);

/* The current caller's hooks. Without them there is no signal and no limit. */
void caller_raise(int signal);
uint64_t caller_limit(int resource);
bool caller_has_memory_limit(void);
