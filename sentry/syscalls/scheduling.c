/* Scheduling policies, their parameters, and affinity. */
#include <linux/sched.h>
#include <sys/resource.h>

#include "sentry/core/duration.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/extensible.h"
#include "sentry/syscalls/handlers.h"

enum {
    REAL_TIME_PRIORITY_MAX = 99,
    SCHED_ATTR_FIRST_SIZE = 48,
};

#define ROUND_ROBIN_SLICE (100 * MILLISECOND)
#define FAIR_SLICE (3 * MILLISECOND)

static int find_target(struct task *task, int tid, struct task **target)
{
    if (tid < 0)
        return -EINVAL;
    *target = tid ? kernel_find_task(task->kernel, tid) : task;
    return *target ? 0 : -ESRCH;
}

static bool needs_privilege(const struct task *target, const struct scheduling *next)
{
    const struct scheduling *old = &target->scheduling;
    uint64_t priority_limit = target->process->limits.of[RLIMIT_RTPRIO].soft;
    if (policy_is_real_time(next->policy) &&
        ((next->policy != old->policy && priority_limit == 0) ||
         (next->priority > old->priority && (uint64_t)next->priority > priority_limit)))
        return true;
    bool leaves_idle = old->policy == SCHED_IDLE && next->policy != SCHED_IDLE;
    if ((next->nice < old->nice || leaves_idle) && !nice_is_within_limit(target, next->nice))
        return true;
    return old->reset_on_fork && !next->reset_on_fork;
}

static int change_policy(struct task *target, const struct scheduling *next)
{
    if (next->policy == SCHED_DEADLINE)
        return next->priority || caller_capable(CAP_SYS_NICE) ? -EINVAL : -EPERM;
    if (next->priority < TRY(sys_sched_get_priority_min(target, next->policy)) ||
        next->priority > sys_sched_get_priority_max(target, next->policy))
        return -EINVAL;
    if (!scheduling_may_change(target) ||
        (needs_privilege(target, next) && !caller_capable(CAP_SYS_NICE)))
        return -EPERM;
    target->scheduling = *next;
    return 0;
}

int64_t sys_sched_get_priority_min(struct task *task, int policy)
{
    (void)task;
    if (policy == SCHED_NORMAL || policy == SCHED_BATCH || policy == SCHED_IDLE ||
        policy == SCHED_DEADLINE)
        return 0;
    return policy_is_real_time(policy) ? 1 : -EINVAL;
}

int64_t sys_sched_get_priority_max(struct task *task, int policy)
{
    return TRY(sys_sched_get_priority_min(task, policy)) ? REAL_TIME_PRIORITY_MAX : 0;
}

/* A negative policy keeps the present one. */
static int set_policy(struct task *task, int tid, int policy, uaddr parameters)
{
    int32_t priority = 0;
    struct task *target = NULL;
    if (tid < 0 || uaddr_is_null(parameters))
        return -EINVAL;
    TRY(COPY_IN(priority, parameters));
    TRY(find_target(task, tid, &target));
    if (policy == SCHED_DEADLINE)
        return -EINVAL;
    struct scheduling next = target->scheduling;
    next.priority = priority;
    if (policy >= 0) {
        next.policy = policy & ~SCHED_RESET_ON_FORK;
        next.reset_on_fork = policy & SCHED_RESET_ON_FORK;
    }
    return change_policy(target, &next);
}

int64_t sys_sched_setscheduler(struct task *task, int tid, int policy, uaddr parameters)
{
    return policy < 0 ? -EINVAL : set_policy(task, tid, policy, parameters);
}

int64_t sys_sched_setparam(struct task *task, int tid, uaddr parameters)
{
    return set_policy(task, tid, -1, parameters);
}

int64_t sys_sched_getscheduler(struct task *task, int tid)
{
    struct task *target = NULL;
    TRY(find_target(task, tid, &target));
    return target->scheduling.policy | (target->scheduling.reset_on_fork ? SCHED_RESET_ON_FORK : 0);
}

int64_t sys_sched_getparam(struct task *task, int tid, uaddr to)
{
    struct task *target = NULL;
    TRY(uaddr_is_null(to) ? -EINVAL : find_target(task, tid, &target));
    int32_t priority = target->scheduling.priority;
    return COPY_OUT(to, priority);
}

/* On -E2BIG the guest learns our size. */
static int read_attributes(uaddr address, struct linux_sched_attr *attributes)
{
    uint32_t size = 0;
    TRY(COPY_IN(size, address));
    size = size ? size : SCHED_ATTR_FIRST_SIZE;
    int result = -E2BIG;
    if (size >= SCHED_ATTR_FIRST_SIZE)
        result = copy_extensible_in(SPAN_OF(*attributes), address, size);
    size = sizeof(*attributes);
    if (result == -E2BIG)
        COPY_OUT(address, size);
    return result;
}

int64_t sys_sched_setattr(struct task *task, int tid, uaddr from, uint32_t flags)
{
    struct linux_sched_attr attributes = {0};
    struct task *target = NULL;
    if (tid < 0 || uaddr_is_null(from) || flags)
        return -EINVAL;
    TRY(read_attributes(from, &attributes));
    TRY((int)attributes.policy < 0 ? -EINVAL : find_target(task, tid, &target));
    if (attributes.flags & ~(uint64_t)SCHED_FLAG_ALL)
        return -EINVAL;
    if (attributes.flags & SCHED_FLAG_UTIL_CLAMP)
        return -EOPNOTSUPP;
    struct scheduling next = target->scheduling;
    if (!(attributes.flags & SCHED_FLAG_KEEP_POLICY)) {
        next.policy = (int)attributes.policy;
        next.reset_on_fork = attributes.flags & SCHED_FLAG_RESET_ON_FORK;
    }
    if (!(attributes.flags & SCHED_FLAG_KEEP_PARAMS)) {
        next.priority = (int)attributes.priority;
        if (next.policy == SCHED_NORMAL || next.policy == SCHED_BATCH)
            next.nice = nice_clamp(attributes.nice);
    }
    return change_policy(target, &next);
}

int64_t sys_sched_getattr(struct task *task, int tid, uaddr to, uint32_t size, uint32_t flags)
{
    struct task *target = NULL;
    if (uaddr_is_null(to) || size < SCHED_ATTR_FIRST_SIZE || size > PAGE_BYTES || flags)
        return -EINVAL;
    TRY(find_target(task, tid, &target));
    const struct scheduling *scheduling = &target->scheduling;
    struct linux_sched_attr attributes = {
        .size = (uint32_t)MIN((size_t)size, sizeof(attributes)),
        .policy = (uint32_t)scheduling->policy,
        .flags = scheduling->reset_on_fork ? SCHED_FLAG_RESET_ON_FORK : 0,
        .nice = policy_is_real_time(scheduling->policy) ? 0 : scheduling->nice,
        .priority = (uint32_t)scheduling->priority,
    };
    return copy_out(to, bytes_up_to(BYTES_OF(attributes), size));
}

int64_t sys_sched_rr_get_interval(struct task *task, int tid, uaddr to)
{
    struct task *target = NULL;
    TRY(find_target(task, tid, &target));
    int policy = target->scheduling.policy;
    int64_t slice = policy == SCHED_RR ? ROUND_ROBIN_SLICE : FAIR_SLICE;
    struct linux_timespec time = nanoseconds_to_timespec(policy == SCHED_FIFO ? 0 : slice);
    return COPY_OUT(to, time);
}

int64_t sys_sched_yield(struct task *task)
{
    (void)task;
    fiber_yield();
    return 0;
}

int64_t sys_sched_setaffinity(struct task *task, int tid, uint32_t size, uaddr from)
{
    struct processor_set wanted = {0};
    TRY(copy_in(span_up_to(SPAN_OF(wanted), size), from));
    struct task *target = NULL;
    TRY(tid < 0 ? -ESRCH : find_target(task, tid, &target));
    if (!scheduling_may_change(target))
        return -EPERM;
    struct scheduling next = target->scheduling;
    for (size_t word = 0; word < PROCESSOR_WORDS; word++)
        next.excluded.words[word] = ~wanted.words[word];
    struct processor_set online =
        processors_below(control_group_processors(&target->kernel->group));
    if (!processors_exclude(&online, &next.excluded))
        return -EINVAL;
    target->scheduling = next;
    return 0;
}

int64_t sys_sched_getaffinity(struct task *task, int tid, uint32_t size, uaddr to)
{
    size_t needed = (sched_processor_count() + 63) / 64 * sizeof(uint64_t);
    struct task *target = NULL;
    if (size < needed || size % sizeof(uint64_t) != 0)
        return -EINVAL;
    TRY(tid < 0 ? -ESRCH : find_target(task, tid, &target));
    struct processor_set allowed = scheduling_affinity(target);
    struct bytes mask = bytes_up_to(BYTES_OF(allowed), needed);
    TRY(copy_out(to, mask));
    return (int64_t)mask.length;
}

/* Spreads threads over what they are allowed, as per-processor caches in programs want. */
int64_t sys_getcpu(struct task *task, uaddr processor_to, uaddr node_to)
{
    struct processor_set allowed = scheduling_affinity(task);
    uint32_t count = control_group_processors(&task->kernel->group);
    uint32_t processor = (uint32_t)task->tid % count;
    uint32_t node = 0;
    while (!(allowed.words[processor / 64] >> processor % 64 & 1))
        processor = (processor + 1) % count;
    if (!uaddr_is_null(processor_to))
        TRY(COPY_OUT(processor_to, processor));
    return uaddr_is_null(node_to) ? 0 : COPY_OUT(node_to, node);
}
