#include "sentry/kernel/system.h"

#include "sentry/kernel/residence.h"
#include "sentry/kernel/task.h"

struct system_memory system_memory(struct kernel *kernel)
{
    const struct budget *budget = budget_current();
    if (!budget)
        return (struct system_memory){0};
    uint64_t used = residence_of_all(kernel);
    used += budget->used;
    return (struct system_memory){budget->limit, budget->limit - MIN(used, budget->limit)};
}
