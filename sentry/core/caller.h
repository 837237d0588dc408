/*
 * Whoever the running fiber works for: the part of a task that the layers below the task see.
 * A fiber of the Sentry's own that uses files or waits has a caller too, without a context.
 */
#pragma once

#include "abi/linux/errno.h"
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

/* How far a call had come when the freezer unwound it. All zero in a call's first run. */
struct call_progress {
    size_t moved;        /* bytes or messages; the freezer adds them to the result */
    size_t partly;       /* bytes of the next message, for a call that counts messages */
    int64_t deadline;    /* of the wait that it left */
    bool in_second_wait; /* for a call that has two in a row */
};

struct caller {
    struct fiber *fiber;
    struct credentials *credentials;
    struct context *context;
    struct user_memory *memory;
    bool interrupted;   /* a signal or stop is pending, so interruptible waits end */
    bool sleeping;      /* in wait_sleep */
    bool may_use_spare; /* of its budget; tasks that it makes inherit this */
    bool freezing;      /* the freezer wants it to stop, and will run an unwound call again */
    bool cut_short;     /* for that reason, the current call has left work undone */
    uint64_t slept_at;  /* orders those that sleep, or did until the freezer came; else zero */
    struct call_progress progress;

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

/* For a long loop, which is to stop if this says so. */
static inline bool caller_is_interrupted(void)
{
    struct caller *caller = caller_current();
    if (caller->interrupted)
        caller->cut_short = caller->freezing;
    return caller->interrupted;
}

/* The same in place of a wait until `deadline`, which is kept for the call's next run. */
bool caller_leaves_wait(int64_t deadline);

/* The deadline for a call's time-out, which does not start afresh when the call is run again. */
int64_t caller_deadline_after(int64_t duration);

static inline const struct call_progress *caller_progress(void)
{
    return &caller_current()->progress;
}

/*
 * For a call that leaves out the first `progress.moved` of what it is to move. Gives `result`, or
 * keeps it and asks to be run again if it is a count that the freezer cut short.
 */
static inline int64_t caller_end_transfer(int64_t result)
{
    struct caller *caller = caller_current();
    if (result <= 0 || !caller->cut_short)
        return result;
    caller->progress.moved += (size_t)result;
    return -ERESTARTSYS;
}

/* The same for one message of many and `progress.partly`, which it adds to the result. */
int64_t caller_end_part(int64_t result);

/* The current caller's hooks. Without them there is no signal and no limit. */
void caller_raise(int signal);
uint64_t caller_limit(int resource);
bool caller_has_memory_limit(void);
