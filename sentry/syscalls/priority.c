/* Nice values and I/O priorities, of a thread, a process group or a user. */
#include <linux/ioprio.h>
#include <sys/resource.h>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

enum { IO_LEVEL_MASK = 7 };

/* The first task after `previous`, or the first of all, that a PRIO_ constant and an id select. */
static struct task *next_selected(struct task *task, int which, int who, struct task *previous)
{
    if (which == PRIO_PROCESS)
        return previous ? NULL : who ? kernel_find_task(task->kernel, who) : task;
    if (who == 0)
        who = which == PRIO_PGRP ? task->process->group->id : (int)credentials_current()->user.real;
    for (struct task *other = previous;
         (other = kernel_next_task(task->kernel, other ? other->tid + 1 : 0));) {
        const struct process_group *group = other->process->group;
        if (which == PRIO_PGRP ? group && group->id == who
                               : other->caller.credentials->user.real == (uint32_t)who)
            return other;
    }
    return NULL;
}

#define FOR_EACH_SELECTED(target, task, which, who) \
    for (struct task *target = NULL; (target = next_selected(task, which, who, target));)

int64_t sys_getpriority(struct task *task, int which, int who)
{
    if (which < PRIO_PROCESS || which > PRIO_USER)
        return -EINVAL;
    int highest = -ESRCH;
    FOR_EACH_SELECTED(target, task, which, who)
    {
        highest = MAX(highest, NICE_BASE - target->scheduling.nice);
    }
    return highest;
}

int64_t sys_setpriority(struct task *task, int which, int who, int nice)
{
    if (which < PRIO_PROCESS || which > PRIO_USER)
        return -EINVAL;
    nice = nice_clamp(nice);
    int result = -ESRCH;
    FOR_EACH_SELECTED(target, task, which, who)
    {
        if (!scheduling_may_change(target)) {
            result = -EPERM;
        } else if (nice < target->scheduling.nice && !nice_is_within_limit(target, nice) &&
                   !caller_capable(CAP_SYS_NICE)) {
            result = -EACCES;
        } else {
            target->scheduling.nice = nice;
            result = result == -ESRCH ? 0 : result;
        }
    }
    return result;
}

/* One that was never set follows from the nice value. */
static int effective_io_priority(const struct scheduling *scheduling)
{
    if (IOPRIO_PRIO_CLASS(scheduling->io_priority) != IOPRIO_CLASS_NONE)
        return scheduling->io_priority;
    return IOPRIO_CLASS_BE << IOPRIO_CLASS_SHIFT | (scheduling->nice - NICE_MIN) / 5;
}

int64_t sys_ioprio_get(struct task *task, int which, int who)
{
    if (which < IOPRIO_WHO_PROCESS || which > IOPRIO_WHO_USER)
        return -EINVAL;
    int best = -ESRCH;
    FOR_EACH_SELECTED(target, task, which - IOPRIO_WHO_PROCESS, who)
    {
        int priority = which == IOPRIO_WHO_PROCESS ? target->scheduling.io_priority
                                                   : effective_io_priority(&target->scheduling);
        best = best < 0 ? priority : MIN(best, priority);
    }
    return best;
}

int64_t sys_ioprio_set(struct task *task, int which, int who, int priority)
{
    int class = IOPRIO_PRIO_CLASS(priority);
    if (class == IOPRIO_CLASS_RT && !caller_capable(CAP_SYS_NICE) && !caller_capable(CAP_SYS_ADMIN))
        return -EPERM;
    if (class > IOPRIO_CLASS_IDLE || (class == IOPRIO_CLASS_NONE && (priority & IO_LEVEL_MASK)) ||
        which < IOPRIO_WHO_PROCESS || which > IOPRIO_WHO_USER)
        return -EINVAL;
    int result = -ESRCH;
    FOR_EACH_SELECTED(target, task, which - IOPRIO_WHO_PROCESS, who)
    {
        if (!scheduling_may_change(target))
            return -EPERM;
        target->scheduling.io_priority = (uint16_t)priority;
        result = 0;
    }
    return result;
}
