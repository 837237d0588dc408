#include "platform/stubs/waiting.h"

#include "platform/sched/sched.h"

struct waiting_fiber {
    struct list_link link;
    struct fiber *fiber;
};

void waiters_sleep(struct list *waiters)
{
    struct waiting_fiber waiter = {.fiber = fiber_current()};
    list_append(waiters, &waiter.link);
    fiber_park();
    list_remove(&waiter.link);
}

void waiters_wake(struct list *waiters)
{
    LIST_FOR_EACH (struct waiting_fiber, waiter, waiters, link)
        fiber_wake(waiter->fiber);
}

void barrier_pass(struct barrier *barrier)
{
    LIST_FOR_EACH (struct run, run, &barrier->runs, link) {
        barrier->owed += !run->is_owed;
        run->is_owed = true;
        context_interrupt(run->context);
    }
    while (barrier->owed)
        waiters_sleep(&barrier->waiters);
}
