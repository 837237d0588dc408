#include "sentry/kernel/control_group.h"

#include "platform/sched/sched.h"
#include "sentry/kernel/scheduling.h"

enum { USUAL_PERIOD = 100000 };

uint64_t control_group_period(const struct control_group *group)
{
    return group->cpu_period ?: USUAL_PERIOD;
}

unsigned control_group_processors(const struct control_group *group)
{
    uint64_t count = MIN(sched_processor_count(), (unsigned)PROCESSORS_MAX);
    if (group->processors)
        count = MIN(count, group->processors);
    if (group->cpu_quota)
        count = MIN(count, (group->cpu_quota - 1) / control_group_period(group) + 1);
    return (unsigned)count;
}
