#include "sentry/kernel/scheduling.h"

#include <sched.h>
#include <sys/resource.h>

#include "sentry/kernel/task.h"

#define USUAL_TIMER_SLACK (50 * MICROSECOND)

uint64_t scheduling_timer_slack(const struct scheduling *scheduling)
{
    if (scheduling->timer_slack)
        return scheduling->timer_slack;
    return scheduling->default_timer_slack ? scheduling->default_timer_slack : USUAL_TIMER_SLACK;
}

struct processor_set processors_below(unsigned count)
{
    struct processor_set set = {0};
    for (unsigned index = 0; index < MIN(count, (unsigned)PROCESSORS_MAX); index++)
        set.words[index / 64] |= UINT64_C(1) << index % 64;
    return set;
}

bool processors_exclude(struct processor_set *set, const struct processor_set *excluded)
{
    struct processor_set left = *set;
    for (size_t word = 0; word < PROCESSOR_WORDS; word++)
        left.words[word] &= ~excluded->words[word];
    if (bytes_equal(BYTES_OF(left), BYTES_OF((struct processor_set){0})))
        return false;
    *set = left;
    return true;
}

struct processor_set scheduling_affinity(const struct task *task)
{
    struct processor_set allowed = processors_below(control_group_processors(&task->kernel->group));
    processors_exclude(&allowed, &task->scheduling.excluded);
    return allowed;
}

bool policy_is_real_time(int policy)
{
    return policy == SCHED_FIFO || policy == SCHED_RR;
}

struct scheduling scheduling_inherit(const struct scheduling *parent)
{
    struct scheduling child = *parent;
    child.default_timer_slack = scheduling_timer_slack(parent);
    child.reset_on_fork = false;
    if (parent->reset_on_fork && policy_is_real_time(parent->policy)) {
        child.policy = SCHED_OTHER;
        child.priority = 0;
        child.nice = 0;
    } else if (parent->reset_on_fork) {
        child.nice = MAX(parent->nice, 0);
    }
    return child;
}

bool scheduling_may_change(const struct task *target)
{
    const struct credentials *own = credentials_current();
    const struct credentials *other = target->caller.credentials;
    return caller_capable(CAP_SYS_NICE) ||
           ((own->user.effective == other->user.real ||
             own->user.effective == other->user.effective) &&
            !(other->capabilities.permitted & ~own->capabilities.permitted));
}

int nice_clamp(int nice)
{
    return MIN(MAX(nice, (int)NICE_MIN), (int)NICE_MAX);
}

bool nice_is_within_limit(const struct task *target, int nice)
{
    return (uint64_t)(NICE_BASE - nice) <= target->process->limits.of[RLIMIT_NICE].soft;
}
