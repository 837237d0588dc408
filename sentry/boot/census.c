#include "sentry/boot/census.h"

#include "sentry/mm/mm.h"

static int add_list(struct text *result, uint32_t count, const struct text *items)
{
    control_add_u32(result, count);
    text_append(result, text_bytes(items));
    return items->failed || result->failed ? -ENOMEM : 0;
}

int census_list_processes(struct kernel *kernel, struct text *result)
{
    SCOPED_TEXT(rows);
    uint32_t count = 0;
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        if (process->leader->kernel != kernel)
            continue;
        control_add_u32(&rows, process->pid);
        control_add_u32(&rows, process_parent_id(process));
        control_add_u32(&rows, process->leader->caller.credentials->user.effective);
        control_add_u8(&rows, task_state_letter(process->leader));
        control_add_string(&rows, process->leader->name);
        count++;
    }
    return add_list(result, count, &rows);
}

/* Zero for a process that has ended. */
static int stub_of(struct process *process)
{
    LIST_FOR_EACH (struct task, task, &process->threads, thread_link) {
        if (task->mm)
            return space_host_id(mm_space(task->mm));
    }
    return 0;
}

int census_count(struct kernel *kernel, struct text *result)
{
    control_add_u64(result, kernel->task_count);
    control_add_u64(result, kernel->task_limit);
    SCOPED_TEXT(stubs);
    uint32_t count = 0;
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        int stub = process->leader->kernel == kernel ? stub_of(process) : 0;
        if (stub) {
            control_add_u32(&stubs, stub);
            count++;
        }
    }
    return add_list(result, count, &stubs);
}
