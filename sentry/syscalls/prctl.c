/* prctl(2) and personality(2). */
#include <linux/prctl.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/syscalls/capabilities.h"
#include "sentry/syscalls/handlers.h"

enum { LINUX_PR_GET_AUXV = 0x41555856 };

#define PERSONALITY_QUERY UINT32_MAX

static int write_int(uaddr to, int32_t value)
{
    return COPY_OUT(to, value);
}

static int set_name(struct task *task, uaddr from)
{
    char name[TASK_NAME_BYTES] = {0};
    if (copy_string_in(span_up_to(SPAN_OF(name), sizeof(name) - 1), from) == -EFAULT)
        return -EFAULT;
    span_zero(SPAN_OF(task->name));
    span_copy_string(SPAN_OF(task->name), bytes_of_string(name));
    return 0;
}

static int get_name(struct task *task, uaddr to)
{
    char name[TASK_NAME_BYTES] = {0};
    span_copy_string(SPAN_OF(name), bytes_of_string(task->name));
    return COPY_OUT(to, name);
}

static int get_auxiliary_vector(struct task *task, uaddr to, uint64_t room)
{
    struct mm_layout layout = *mm_layout(task->mm);
    TRY(copy_out(to, bytes_up_to(BYTES_OF(layout.auxiliary_vector), room)));
    return sizeof(layout.auxiliary_vector);
}

int64_t sys_prctl(struct task *task, int option, uint64_t first, uint64_t second, uint64_t third,
                  uint64_t fourth)
{
    uaddr pointer = uaddr_make(first);
    switch (option) {
    case PR_SET_PDEATHSIG:
        if (first > LINUX_SIGNAL_MAX)
            return -EINVAL;
        task->parent_death_signal = (int)first;
        return 0;
    case PR_GET_PDEATHSIG:
        return write_int(pointer, task->parent_death_signal);
    case PR_SET_DUMPABLE:
        if (first > 1)
            return -EINVAL;
        mm_layout(task->mm)->dumpable = (int)first;
        return 0;
    case PR_GET_DUMPABLE:
        return mm_layout(task->mm)->dumpable;
    case PR_SET_NAME:
        return set_name(task, pointer);
    case PR_GET_NAME:
        return get_name(task, pointer);
    case PR_SET_SECCOMP:
        return seccomp_set_mode(task, first, uaddr_make(second));
    case PR_GET_SECCOMP:
        return task->seccomp_mode;
    case PR_SET_TIMERSLACK:
        task->scheduling.timer_slack = first;
        return 0;
    case PR_GET_TIMERSLACK:
        return (int64_t)MIN(scheduling_timer_slack(&task->scheduling), (uint64_t)INT64_MAX);
    case PR_SET_CHILD_SUBREAPER:
        task->process->is_subreaper = first != 0;
        return 0;
    case PR_GET_CHILD_SUBREAPER:
        return write_int(pointer, task->process->is_subreaper);
    case PR_SET_NO_NEW_PRIVS:
        if (first != 1 || second || third || fourth)
            return -EINVAL;
        task->no_new_privileges = true;
        return 0;
    case PR_GET_NO_NEW_PRIVS:
        return first || second || third || fourth ? -EINVAL : task->no_new_privileges;
    case PR_GET_TID_ADDRESS:
        return COPY_OUT(pointer, task->clear_child_tid);
    case PR_SET_TIMING:
        return first == PR_TIMING_STATISTICAL ? 0 : -EINVAL;
    case PR_GET_TIMING:
        return PR_TIMING_STATISTICAL;
    case PR_SET_TSC:
        return first == PR_TSC_ENABLE ? 0 : -EINVAL;
    case PR_GET_TSC:
        return write_int(pointer, PR_TSC_ENABLE);
    case LINUX_PR_GET_AUXV:
        return third || fourth ? -EINVAL : get_auxiliary_vector(task, pointer, second);
    default:
        return capabilities_control(task, option, (const uint64_t[]){first, second, third, fourth});
    }
}

int64_t sys_personality(struct task *task, uint32_t personality)
{
    uint32_t old = task->personality;
    if (personality != PERSONALITY_QUERY)
        task->personality = personality;
    return old;
}
