/* How fibers wait for a stub: for a change of its state, or for its running threads to stop. */
#pragma once

#include "platform/base/list.h"
#include "platform/platform.h"

/* Sleeps until waiters_wake. It can return early, so call it in a loop. May block. */
void waiters_sleep(struct list *waiters);
void waiters_wake(struct list *waiters);

/* One for each stub. Zeroed is empty. */
struct barrier {
    struct list runs;
    size_t owed;
    struct list waiters;
};

/* One for each thread. It is under way for the length of a context_run. */
struct run {
    struct list_link link;
    struct context *context;
    bool is_owed; /* a barrier waits for its end */
};

static inline void run_begin(struct run *run, struct barrier *barrier, struct context *context)
{
    run->context = context;
    list_append(&barrier->runs, &run->link);
}

static inline void run_end(struct run *run, struct barrier *barrier)
{
    list_remove(&run->link);
    if (run->is_owed && --barrier->owed == 0)
        waiters_wake(&barrier->waiters);
    run->is_owed = false;
}

static inline bool run_is_under_way(const struct run *run)
{
    return list_is_linked(&run->link);
}

/* Interrupts every run that is under way, and waits for them to end. May block. */
void barrier_pass(struct barrier *barrier);
