/* The ids of tasks, processes, groups and sessions. */
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

static struct task *find_or_self(struct task *task, int id)
{
    return id ? kernel_find_task(task->kernel, id) : task->process->leader;
}

int64_t sys_getpid(struct task *task)
{
    return task->process->pid;
}

int64_t sys_gettid(struct task *task)
{
    return task->tid;
}

int64_t sys_getppid(struct task *task)
{
    return process_parent_id(task->process);
}

int64_t sys_getpgrp(struct task *task)
{
    return task->process->group->id;
}

int64_t sys_getpgid(struct task *task, int pid)
{
    const struct task *target = find_or_self(task, pid);
    return target ? target->process->group->id : -ESRCH;
}

int64_t sys_getsid(struct task *task, int pid)
{
    const struct task *target = find_or_self(task, pid);
    return target ? target->process->group->session->id : -ESRCH;
}

int64_t sys_setpgid(struct task *task, int pid, int group)
{
    if (group < 0 || (group == 0 && pid < 0))
        return -EINVAL;
    struct task *target = find_or_self(task, pid);
    if (!target)
        return -ESRCH;
    if (target != target->process->leader)
        return -EINVAL;
    return process_set_group(task->process, target->process, group ? group : target->tid);
}

int64_t sys_setsid(struct task *task)
{
    return session_create(task->process);
}
