#include "sentry/kernel/system.h"

#include "sentry/kernel/task.h"

struct system_memory system_memory(struct kernel *kernel)
{
    const struct budget *budget = budget_current();
    if (!budget)
        return (struct system_memory){0};
    uint64_t used = budget->used;
    TREE_FOR_EACH (struct process, process, &kernel->processes, table_link) {
        if (process->leader && process->leader->mm)
            used += mm_usage(process->leader->mm).resident;
    }
    return (struct system_memory){budget->limit, budget->limit - MIN(used, budget->limit)};
}
