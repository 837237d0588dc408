#include "sentry/kernel/kernel.h"

#include "sentry/kernel/task.h"

/* After a wrap, the ids of early daemons are left alone. */
enum { FIRST_REUSED_PID = 300 };

void kernel_init(struct kernel *kernel, struct platform *platform)
{
    kernel->platform = platform;
    kernel->pid_max = PID_LIMIT;
}

struct task *kernel_find_task(struct kernel *kernel, int tid)
{
    return TREE_FIND(&kernel->tasks, (uint64_t)tid, struct task, table_link);
}

struct process *kernel_find_process(struct kernel *kernel, int pid)
{
    return TREE_FIND(&kernel->processes, (uint64_t)pid, struct process, table_link);
}

struct task *kernel_next_task(struct kernel *kernel, int id)
{
    return LINK_OWNER(tree_at_or_above(&kernel->tasks, (uint64_t)id), struct task, table_link);
}

struct process *kernel_next_process(struct kernel *kernel, int id)
{
    return LINK_OWNER(tree_at_or_above(&kernel->processes, (uint64_t)id), struct process,
                      table_link);
}

bool kernel_id_is_free(const struct kernel *kernel, int id)
{
    return !tree_find(&kernel->tasks, (uint64_t)id) && !tree_find(&kernel->groups, (uint64_t)id) &&
           !tree_find(&kernel->sessions, (uint64_t)id);
}

int kernel_allocate_id(struct kernel *kernel)
{
    int id = kernel->last_pid;
    for (int tries = 0; tries < kernel->pid_max; tries++) {
        id = id + 1 < kernel->pid_max ? id + 1 : FIRST_REUSED_PID;
        if (kernel_id_is_free(kernel, id))
            return kernel->last_pid = id;
    }
    return -EAGAIN;
}

void kernel_drain(struct kernel *kernel)
{
    while (kernel->running_fibers)
        wait_on_uninterruptibly(&kernel->drained);
}
