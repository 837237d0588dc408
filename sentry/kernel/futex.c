#include "sentry/kernel/futex.h"

#include "abi/linux/futex.h"
#include "sentry/kernel/futex_queue.h"

int futex_wait(struct task *task, struct futex_condition *condition, uint32_t bitset,
               int64_t deadline)
{
    struct futex_waiter waiter = {.purpose = AWAITS_WAKE, .bitset = bitset};
    int result = futex_sleep(task, condition, &waiter, 1, deadline);
    if (result != -ERESTARTSYS || !task->caller.cut_short || !waiter.was_moved)
        return result;
    /* While others run it could miss its wake, and a wake too many is allowed. */
    if (!task->kernel->freezer.unwinding || uaddr_is_null(waiter.moved_to.address))
        return 0;
    *condition = (struct futex_condition){waiter.moved_to, waiter.value_there};
    return result;
}

int futex_wait_any(struct task *task, const struct futex_condition *conditions, size_t count,
                   int64_t deadline)
{
    AUTO_FREE struct futex_waiter *waiters = NEW_ARRAY(struct futex_waiter, count);
    if (!waiters)
        return -ENOMEM;
    for (size_t index = 0; index < count; index++)
        waiters[index].bitset = FUTEX_ANY_BIT;
    return futex_sleep(task, conditions, waiters, count, deadline);
}

static int wake_key(struct futex_table *table, struct memory_key key, int count, uint32_t bitset)
{
    int woken = 0;
    struct futex_waiter *next = futex_first_to_wake(table, key);
    while (next && (woken == 0 || woken < count)) {
        struct futex_waiter *waiter = next;
        if (waiter->purpose != AWAITS_WAKE)
            return -EINVAL;
        next = futex_next_waiter(waiter);
        if (waiter->bitset & bitset) {
            futex_wake_waiter(table, waiter);
            woken++;
        }
    }
    return woken;
}

int futex_wake(struct task *task, uaddr address, bool shared, int count, uint32_t bitset)
{
    struct futex_table *table = task->kernel->futexes;
    struct memory_key key;
    TRY(futex_key(task, (struct futex_word){address, shared}, &key));
    int woken = wake_key(table, key, count, bitset);
    task->futexes.wakes_seen = table->wakes;
    return woken;
}

int futex_requeue(struct task *task, const struct futex_transfer *transfer)
{
    struct futex_table *table = task->kernel->futexes;
    struct memory_key from;
    struct memory_key to;
    if (transfer->wake_count < 0 || transfer->other_count < 0)
        return -EINVAL;
    TRY(futex_key(task, transfer->from, &from));
    TRY(futex_key(task, transfer->to, &to));
    struct futex_comparison comparison = {.moment = UINT64_MAX};
    if (transfer->expected)
        TRY(futex_compare(table, transfer, from, to, &comparison));

    int count = 0;
    struct futex_waiter *next = futex_first_to_wake(table, from);
    for (; next && next->arrival < comparison.moment &&
           count - transfer->wake_count < transfer->other_count;
         count++) {
        struct futex_waiter *waiter = next;
        if (waiter->purpose != AWAITS_WAKE)
            return -EINVAL;
        next = futex_next_waiter(waiter);
        if (count < transfer->wake_count || comparison.missed_wake) {
            futex_wake_waiter(table, waiter);
        } else if (!memory_keys_equal(from, to)) {
            futex_dequeue(table, waiter);
            waiter->key = to;
            waiter->was_moved = true;
            waiter->moved_to = transfer->to;
            futex_enqueue(table, waiter);
        }
    }
    return count;
}

static int32_t signed_twelve_bits(uint32_t bits)
{
    return (int32_t)((bits & 0xfff) ^ 0x800) - 0x800;
}

static int64_t apply_operation(uint32_t operation, uint32_t old)
{
    uint32_t argument = (uint32_t)signed_twelve_bits(operation >> 12);
    if (operation >> 28 & FUTEX_OP_OPARG_SHIFT)
        argument = UINT32_C(1) << (argument & 31);
    switch (operation >> 28 & ~FUTEX_OP_OPARG_SHIFT) {
    case FUTEX_OP_SET:
        return argument;
    case FUTEX_OP_ADD:
        return old + argument;
    case FUTEX_OP_OR:
        return old | argument;
    case FUTEX_OP_ANDN:
        return old & ~argument;
    case FUTEX_OP_XOR:
        return old ^ argument;
    default:
        return -ENOSYS;
    }
}

static int apply_comparison(uint32_t operation, int32_t old)
{
    int32_t argument = signed_twelve_bits(operation);
    switch (operation >> 24 & 0xf) {
    case FUTEX_OP_CMP_EQ:
        return old == argument;
    case FUTEX_OP_CMP_NE:
        return old != argument;
    case FUTEX_OP_CMP_LT:
        return old < argument;
    case FUTEX_OP_CMP_LE:
        return old <= argument;
    case FUTEX_OP_CMP_GT:
        return old > argument;
    case FUTEX_OP_CMP_GE:
        return old >= argument;
    default:
        return -ENOSYS;
    }
}

int futex_operate(struct task *task, const struct futex_transfer *transfer, uint32_t operation)
{
    struct futex_table *table = task->kernel->futexes;
    struct memory_key from;
    struct memory_key to;
    TRY(futex_key(task, transfer->from, &from));
    TRY(futex_key(task, transfer->to, &to));
    uint32_t old = 0;
    for (bool stored = false; !stored;) {
        uint32_t next = (uint32_t)TRY(apply_operation(operation, old));
        stored = TRY(futex_exchange(task, transfer->to.address, &old, next));
        if (!stored && task->killed)
            return -EINTR;
    }
    bool holds = TRY(apply_comparison(operation, (int32_t)old));
    int woken = TRY(wake_key(table, from, transfer->wake_count, FUTEX_ANY_BIT));
    if (holds)
        woken += TRY(wake_key(table, to, transfer->other_count, FUTEX_ANY_BIT));
    return woken;
}
