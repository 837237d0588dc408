/* futex(2), the newer calls that split it up, and robust lists. */
#include "abi/linux/futex.h"

#include <time.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

static int64_t read_deadline(uint32_t command, uaddr timeout, bool by_date)
{
    switch (command) {
    case FUTEX_WAIT:
        if (uaddr_is_null(timeout))
            return NEVER;
        return clock_deadline_after(TRY(deadline_copy_in(timeout, CLOCK_OF_UPTIME)));
    case FUTEX_LOCK_PI:
        return deadline_copy_in(timeout, CLOCK_OF_DATE);
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_LOCK_PI2:
        return deadline_copy_in(timeout, by_date ? CLOCK_OF_DATE : CLOCK_OF_UPTIME);
    default:
        return NEVER;
    }
}

static int go_on_by_record(struct task *task, struct futex_condition condition, uint32_t bitset,
                           int64_t deadline)
{
    task->restart =
        (struct restart){RESTART_FUTEX, .futex = {condition.word.address, condition.value, bitset,
                                                  condition.word.shared, deadline}};
    return -ERESTART_RESTARTBLOCK;
}

int64_t futex_resume(struct task *task, struct futex_restart record)
{
    if (record.bitset == 0)
        return -EINVAL;
    struct futex_condition condition = {{record.address, record.shared}, record.value};
    int result = futex_wait(task, &condition, record.bitset, record.deadline);
    if (result != -ERESTARTSYS || (record.deadline == NEVER && !task->caller.cut_short))
        return result;
    return go_on_by_record(task, condition, record.bitset, record.deadline);
}

int64_t sys_futex(struct task *task, uaddr address, uint32_t operation, uint32_t value,
                  uaddr timeout, uaddr other_address, uint32_t extra)
{
    uint32_t command = operation & (uint32_t)FUTEX_CMD_MASK;
    bool shared = !(operation & FUTEX_PRIVATE_FLAG);
    bool by_date = operation & FUTEX_CLOCK_REALTIME;
    int64_t deadline = TRY(read_deadline(command, timeout, by_date));
    if (by_date && command != FUTEX_WAIT_BITSET && command != FUTEX_WAIT_REQUEUE_PI &&
        command != FUTEX_LOCK_PI2)
        return -ENOSYS;
    struct futex_word word = {address, shared};
    struct futex_transfer transfer = {word,
                                      {other_address, shared},
                                      (int)value,
                                      (int)timeout.va,
                                      command == FUTEX_REQUEUE ? NULL : &extra};
    uint32_t bitset = command == FUTEX_WAIT || command == FUTEX_WAKE ? FUTEX_ANY_BIT : extra;
    switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return futex_resume(task, (struct futex_restart){address, value, bitset, shared, deadline});
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return bitset ? futex_wake(task, address, shared, (int)value, bitset) : -EINVAL;
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        return futex_requeue(task, &transfer);
    case FUTEX_WAKE_OP:
        return futex_operate(task, &transfer, extra);
    case FUTEX_LOCK_PI:
    case FUTEX_LOCK_PI2:
        return futex_lock(task, word, deadline);
    case FUTEX_TRYLOCK_PI:
        return futex_try_lock(task, word);
    case FUTEX_UNLOCK_PI:
        return futex_unlock(task, word);
    case FUTEX_WAIT_REQUEUE_PI:
        return futex_wait_then_lock(task, (struct futex_condition){word, value}, transfer.to,
                                    deadline);
    case FUTEX_CMP_REQUEUE_PI:
        return futex_requeue_to_lock(task, &transfer);
    default:
        return -ENOSYS;
    }
}

static int64_t read_deadline_on_clock(uaddr timeout, int clock)
{
    if (!uaddr_is_null(timeout) && clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)
        return -EINVAL;
    return deadline_copy_in(timeout, clock == CLOCK_REALTIME ? CLOCK_OF_DATE : CLOCK_OF_UPTIME);
}

static int make_condition(struct linux_futex_waitv guest, struct futex_condition *condition)
{
    if ((guest.flags & ~LINUX_FUTEX2_PRIVATE) != LINUX_FUTEX2_SIZE_U32 || guest.reserved ||
        guest.value > UINT32_MAX)
        return -EINVAL;
    *condition = (struct futex_condition){{guest.address, !(guest.flags & LINUX_FUTEX2_PRIVATE)},
                                          (uint32_t)guest.value};
    return 0;
}

static int read_conditions(uaddr from, size_t count, struct futex_condition *conditions)
{
    struct linux_futex_waitv guest[FUTEX_WAITV_MAX];
    TRY(copy_in(span_slice(SPAN_OF(guest), 0, count * sizeof(guest[0])), from));
    for (size_t index = 0; index < count; index++)
        TRY(make_condition(guest[index], &conditions[index]));
    return 0;
}

int64_t sys_futex_waitv(struct task *task, uaddr waiters, uint32_t count, uint32_t flags,
                        uaddr timeout, int clock)
{
    if (flags || count == 0 || count > FUTEX_WAITV_MAX || uaddr_is_null(waiters))
        return -EINVAL;
    int64_t deadline = TRY(read_deadline_on_clock(timeout, clock));
    struct futex_condition conditions[FUTEX_WAITV_MAX];
    TRY(read_conditions(waiters, count, conditions));
    return futex_wait_any(task, conditions, count, deadline);
}

int64_t sys_futex_wake(struct task *task, uaddr address, uint64_t bitset, int count, uint32_t flags)
{
    struct futex_condition checked;
    TRY(make_condition((struct linux_futex_waitv){bitset, address, flags, 0}, &checked));
    if (bitset == 0)
        return -EINVAL;
    return count ? futex_wake(task, address, checked.word.shared, count, (uint32_t)bitset) : 0;
}

int64_t sys_futex_wait(struct task *task, uaddr address, uint64_t value, uint64_t bitset,
                       uint32_t flags, uaddr timeout, int clock)
{
    struct futex_condition condition;
    TRY(make_condition((struct linux_futex_waitv){value, address, flags, 0}, &condition));
    if (bitset == 0 || bitset > UINT32_MAX)
        return -EINVAL;
    int64_t deadline = TRY(read_deadline_on_clock(timeout, clock));
    int result = futex_wait(task, &condition, (uint32_t)bitset, deadline);
    if (result != -ERESTARTSYS || !task->caller.cut_short)
        return result;
    return go_on_by_record(task, condition, (uint32_t)bitset, deadline);
}

int64_t sys_futex_requeue(struct task *task, uaddr pair, uint32_t flags, int wake_count,
                          int move_count)
{
    if (flags || uaddr_is_null(pair))
        return -EINVAL;
    struct futex_condition ends[2];
    TRY(read_conditions(pair, ARRAY_LENGTH(ends), ends));
    return futex_requeue(task, &(struct futex_transfer){ends[0].word, ends[1].word, wake_count,
                                                        move_count, &ends[0].value});
}

int64_t sys_set_robust_list(struct task *task, uaddr head, size_t size)
{
    if (size != sizeof(struct linux_robust_list_head))
        return -EINVAL;
    task->futexes.robust_list = head;
    return 0;
}

int64_t sys_get_robust_list(struct task *task, int tid, uaddr head_to, uaddr size_to)
{
    struct task *target = tid ? kernel_find_task(task->kernel, tid) : task;
    if (!target)
        return -ESRCH;
    if (!task_may_access(target, ACCESS_BY_REAL_IDS))
        return -EPERM;
    uaddr head = target->futexes.robust_list;
    uint64_t size = sizeof(struct linux_robust_list_head);
    TRY(COPY_OUT(size_to, size));
    return COPY_OUT(head_to, head);
}
