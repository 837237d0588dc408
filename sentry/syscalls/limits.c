/* Reading and changing resource limits. */
#include <sys/resource.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

static bool is_wholly(struct identity identity, uint32_t id)
{
    return identity.real == id && identity.effective == id && identity.saved == id;
}

static bool may_reach(const struct task *task, const struct task *target)
{
    const struct credentials *own = task->caller.credentials;
    const struct credentials *other = target->caller.credentials;
    return target == task || credentials_capable(own, CAP_SYS_RESOURCE) ||
           (is_wholly(other->user, own->user.real) && is_wholly(other->group, own->group.real));
}

static int set_limit(struct process *process, uint32_t resource, struct linux_rlimit limit)
{
    if (limit.soft > limit.hard)
        return -EINVAL;
    if (resource == RLIMIT_NOFILE && limit.hard > OPEN_FILES_CEILING)
        return -EPERM;
    if (limit.hard > process->limits.of[resource].hard && !caller_capable(CAP_SYS_RESOURCE))
        return -EPERM;
    process->limits.of[resource] = limit;
    if (resource == RLIMIT_CPU)
        timers_apply_processor_limit(process);
    return 0;
}

int64_t sys_prlimit64(struct task *task, int pid, uint32_t resource, uaddr from, uaddr old_to)
{
    struct linux_rlimit limit = {0};
    if (!uaddr_is_null(from))
        TRY(COPY_IN(limit, from));
    struct task *target = pid ? kernel_find_task(task->kernel, pid) : task;
    if (!target)
        return -ESRCH;
    if (!may_reach(task, target))
        return -EPERM;
    if (resource >= LINUX_RLIMIT_COUNT)
        return -EINVAL;
    struct linux_rlimit old = target->process->limits.of[resource];
    if (!uaddr_is_null(from))
        TRY(set_limit(target->process, resource, limit));
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, old);
}

int64_t sys_getrlimit(struct task *task, uint32_t resource, uaddr to)
{
    TRY(sys_prlimit64(task, 0, resource, (uaddr){0}, to));
    return uaddr_is_null(to) ? -EFAULT : 0;
}

int64_t sys_setrlimit(struct task *task, uint32_t resource, uaddr from)
{
    return uaddr_is_null(from) ? -EFAULT : sys_prlimit64(task, 0, resource, from, (uaddr){0});
}
