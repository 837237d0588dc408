/* What the scheduler's files know of each other. */
#pragma once

#include "platform/base/list.h"
#include "platform/sched/sched.h"

/* A stack that is not running. */
struct execution {
    void *stack_pointer;
    struct bytes stack; /* for the address sanitizer */
    void *history;      /* for the thread sanitizer */
};

/* Runs fibers on this thread, whose own stack is `home`, until none is runnable. */
void fibers_run(struct execution *home);
bool fibers_are_runnable(void);
void fibers_trim(void); /* returns the stacks that are kept for new fibers */

/* Around a release of the kernel lock within a fiber, which stays on its thread. */
struct fiber *fiber_detach(void);
void fiber_attach(struct fiber *fiber);

/* The `home` of the thread that runs this fiber. */
struct execution *fiber_home(const struct fiber *fiber);

/* Puts the current fiber at the back of the run queue. */
void fiber_requeue(void);

int watches_init(void);
int timers_init(void);

/* Releases the kernel lock, sleeps until a watch or timer fires, and runs its callback. */
void watches_wait(bool block);
