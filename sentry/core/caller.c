#include "sentry/core/caller.h"

#include "platform/sched/clock.h"

void caller_enter(struct caller *caller)
{
    caller->fiber = fiber_current();
    fiber_set_local(caller);
}

void caller_interrupt(struct caller *caller)
{
    caller->interrupted = true;
    if (caller->sleeping)
        fiber_wake(caller->fiber);
    else if (caller->context)
        context_interrupt(caller->context);
}

bool caller_leaves_wait(int64_t deadline)
{
    struct caller *caller = caller_current();
    if (!caller_is_interrupted())
        return false;
    if (caller->cut_short)
        caller->progress.deadline = deadline;
    return true;
}

int64_t caller_end_part(int64_t result)
{
    struct caller *caller = caller_current();
    int64_t total = (int64_t)caller->progress.partly + MAX(result, INT64_C(0));
    caller->progress.partly = caller->cut_short ? (size_t)total : 0;
    return caller->cut_short ? -ERESTARTSYS : total ?: result;
}

int64_t caller_deadline_after(int64_t duration)
{
    struct call_progress *progress = &caller_current()->progress;
    int64_t deadline = progress->deadline ?: clock_deadline_after(duration);
    progress->deadline = 0;
    return deadline;
}

void caller_raise(int signal)
{
    struct caller *caller = caller_current();
    if (caller->raise)
        caller->raise(caller, signal);
}

uint64_t caller_limit(int resource)
{
    struct caller *caller = caller_current();
    return caller->limit ? caller->limit(caller, resource) : UINT64_MAX;
}

bool caller_has_memory_limit(void)
{
    struct caller *caller = caller_current();
    return caller->has_memory_limit && caller->has_memory_limit(caller);
}
