#include "sentry/kernel/kernel.h"

#include "sentry/kernel/task.h"

/* After a wrap, the ids of early daemons are left alone. */
enum { FIRST_REUSED_PID = 300 };

void kernel_init(struct kernel *kernel, struct platform *platform)
{
    kernel->platform = platform;
    kernel->ids = &kernel->own.ids;
    kernel_use_ipc(kernel, &kernel->own.ipc);
    kernel->names = &kernel->own.names;
    kernel->futexes = &kernel->own.futexes;
    kernel->ids->pid_max = PID_LIMIT;
}

void kernel_use_ipc(struct kernel *kernel, struct ipc *ipc)
{
    list_remove(&kernel->ipc_link);
    kernel->ipc = ipc;
    list_append(&ipc->kernels, &kernel->ipc_link);
}

struct task *kernel_find_task(struct kernel *kernel, int tid)
{
    return TREE_FIND(&kernel->ids->tasks, (uint64_t)tid, struct task, table_link);
}

struct process *kernel_find_process(struct kernel *kernel, int pid)
{
    return TREE_FIND(&kernel->ids->processes, (uint64_t)pid, struct process, table_link);
}

struct task *kernel_next_task(struct kernel *kernel, int id)
{
    return LINK_OWNER(tree_at_or_above(&kernel->ids->tasks, (uint64_t)id), struct task, table_link);
}

struct process *kernel_next_process(struct kernel *kernel, int id)
{
    return LINK_OWNER(tree_at_or_above(&kernel->ids->processes, (uint64_t)id), struct process,
                      table_link);
}

bool kernel_id_is_free(const struct kernel *kernel, int id)
{
    return !tree_find(&kernel->ids->tasks, (uint64_t)id) &&
           !tree_find(&kernel->ids->groups, (uint64_t)id) &&
           !tree_find(&kernel->ids->sessions, (uint64_t)id);
}

int kernel_allocate_id(struct kernel *kernel)
{
    int id = kernel->ids->last_pid;
    for (int tries = 0; tries < kernel->ids->pid_max; tries++) {
        id = id + 1 < kernel->ids->pid_max ? id + 1 : FIRST_REUSED_PID;
        if (kernel_id_is_free(kernel, id))
            return kernel->ids->last_pid = id;
    }
    return -EAGAIN;
}

void kernel_drain(struct kernel *kernel)
{
    while (kernel->running_fibers)
        wait_on_uninterruptibly(&kernel->drained);
}
