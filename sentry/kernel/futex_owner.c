/* Futexes whose word names an owner: priority-inheriting and robust ones. */
#include "abi/linux/futex.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/futex_queue.h"

enum {
    OWNER_CHAIN_MAX = 1024,
    EXCHANGE_ATTEMPTS_MAX = 1024, /* against a guest that changes the word without pause */
};

/*
 * A futex changes hands by one task at a time. That task waits for its stub, which may never
 * answer, so it holds up no other futex and no exit.
 */
struct handover {
    struct list_link link;
    struct futex_table *table;
    struct memory_key key;
    struct wait_queue turn;
};

static struct handover *first_handover(struct futex_table *table, struct memory_key key)
{
    LIST_FOR_EACH (struct handover, handover, &table->handovers, link) {
        if (memory_keys_equal(handover->key, key))
            return handover;
    }
    return NULL;
}

static void handover_begin(struct handover *handover, struct futex_table *table,
                           struct memory_key key)
{
    *handover = (struct handover){.table = table, .key = key};
    list_append(&table->handovers, &handover->link);
    while (first_handover(table, key) != handover)
        wait_on_uninterruptibly(&handover->turn);
}

static void handover_end(struct handover *handover)
{
    list_remove(&handover->link);
    struct handover *next = first_handover(handover->table, handover->key);
    if (next)
        wait_queue_wake(&next->turn, EVENTS_ALL);
}

/* Lasts until the scope ends. May block. */
#define SCOPED_HANDOVER(table, key)                                  \
    __attribute__((cleanup(handover_end))) struct handover handover; \
    handover_begin(&handover, table, key)

static int owner_in(uint32_t value)
{
    return (int)(value & FUTEX_TID_MASK);
}

static bool would_deadlock(const struct task *task, const struct task *owner)
{
    for (int length = 0; owner && owner != task && length < OWNER_CHAIN_MAX; length++)
        owner = owner->futexes.locking ? owner->futexes.locking->owner : NULL;
    return owner;
}

static void contend(struct futex_waiter *waiter, struct task *owner)
{
    list_remove(&waiter->contender_link);
    list_append(&owner->futexes.contenders, &waiter->contender_link);
    waiter->owner = owner;
}

/* Takes the futex, or marks it as awaited and gives its owner's id. Needs a handover. */
static int acquire_or_mark(const struct futex_waiter *waiter, uaddr address)
{
    struct task *task = waiter->task;
    const struct futex_waiter *first = futex_first_waiter(task->kernel->futexes, waiter->key);
    if (first && first->purpose != AWAITS_LOCK)
        return -EINVAL;
    uint32_t taken = (uint32_t)task->tid | (first ? FUTEX_WAITERS : 0);
    uint32_t value = 0;
    for (int attempt = 0; attempt < EXCHANGE_ATTEMPTS_MAX; attempt++) {
        int owner = owner_in(value);
        if (owner == task->tid)
            return -EDEADLK;
        bool orphaned = owner != 0 && owner == waiter->dead_owner;
        uint32_t desired = value | FUTEX_WAITERS;
        if (owner == 0 || orphaned)
            desired = taken | (orphaned ? FUTEX_OWNER_DIED : value & FUTEX_OWNER_DIED);
        uint64_t abandonments = task->kernel->futexes->abandonments;
        if (!TRY(futex_exchange(task, address, &value, desired)))
            continue;
        if (owner == 0 || orphaned)
            return 0;
        if (abandonments == task->kernel->futexes->abandonments) /* or it may have just gone */
            return owner;
        value = desired;
    }
    return -ERESTARTNOINTR;
}

/* On success the task owns the futex, unless the waiter has been queued. */
static int acquire_or_queue(struct futex_waiter *waiter, uaddr address, bool may_queue)
{
    struct task *task = waiter->task;
    SCOPED_HANDOVER(task->kernel->futexes, waiter->key);
    int owner_id = TRY(acquire_or_mark(waiter, address));
    waiter->dead_owner = 0;
    if (owner_id == 0)
        return 0;
    struct task *owner = kernel_find_task(task->kernel, owner_id);
    if (!owner || owner->futexes.abandoned)
        return -ESRCH;
    if (!may_queue)
        return -EAGAIN;
    if (would_deadlock(task, owner))
        return -EDEADLK;
    futex_enqueue(task->kernel->futexes, waiter);
    contend(waiter, owner);
    return 0;
}

static int await_owner(struct futex_waiter *waiter, int64_t deadline)
{
    struct futex_table *table = waiter->task->kernel->futexes;
    int result = 0;
    while (result == 0 && tree_is_linked(&waiter->link))
        result = wait_sleep(deadline);
    SCOPED_HANDOVER(table, waiter->key); /* the owner may be handing it over */
    if (!tree_is_linked(&waiter->link))
        return 0;
    futex_dequeue(table, waiter);
    return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

int futex_lock(struct task *task, struct futex_word word, int64_t deadline)
{
    struct futex_waiter waiter = {.task = task, .purpose = AWAITS_LOCK};
    TRY(futex_key(task, word, &waiter.key));
    task->futexes.locking = &waiter;
    int result = 0;
    do {
        result = acquire_or_queue(&waiter, word.address, true);
        if (result == 0)
            result = await_owner(&waiter, deadline);
    } while (result == 0 && waiter.dead_owner);
    task->futexes.locking = NULL;
    return result;
}

int futex_try_lock(struct task *task, struct futex_word word)
{
    struct futex_waiter waiter = {.task = task, .purpose = AWAITS_LOCK};
    TRY(futex_key(task, word, &waiter.key));
    return acquire_or_queue(&waiter, word.address, false);
}

int futex_unlock(struct task *task, struct futex_word word)
{
    struct futex_table *table = task->kernel->futexes;
    struct memory_key key;
    TRY(futex_key(task, word, &key));
    SCOPED_HANDOVER(table, key);
    uint32_t value = 0;
    TRY(futex_read(word.address, &value));
    if (owner_in(value) != task->tid)
        return -EPERM;
    struct futex_waiter *heir = futex_first_waiter(table, key);
    if (heir && (heir->purpose != AWAITS_LOCK || heir->owner != task))
        return -EINVAL;
    uint32_t desired = heir ? (uint32_t)heir->task->tid | FUTEX_WAITERS : 0;
    if (!TRY(futex_exchange(task, word.address, &value, desired)))
        return -EAGAIN;
    if (!heir)
        return 0;
    for (struct futex_waiter *other = heir; (other = futex_next_waiter(other));) {
        if (other->purpose == AWAITS_LOCK)
            contend(other, heir->task);
    }
    futex_wake_waiter(table, heir);
    return 0;
}

/* Being requeued wakes the waiter, which then joins the lock's queue by itself. */
int futex_wait_then_lock(struct task *task, struct futex_condition condition,
                         struct futex_word lock, int64_t deadline)
{
    struct futex_waiter waiter = {.purpose = AWAITS_REQUEUE_TO_LOCK};
    if (condition.word.address.va == lock.address.va)
        return -EINVAL;
    TRY(futex_key(task, lock, &waiter.lock_key));
    struct caller *caller = &task->caller;
    int result =
        caller->progress.in_second_wait ? 0 : futex_sleep(task, &condition, &waiter, 1, deadline);
    if (result < 0)
        return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
    result = futex_lock(task, lock, deadline);
    caller->progress.in_second_wait = caller->cut_short;
    return result == -ERESTARTNOINTR && !caller->cut_short ? -EAGAIN : result;
}

int futex_requeue_to_lock(struct task *task, const struct futex_transfer *transfer)
{
    struct futex_table *table = task->kernel->futexes;
    struct memory_key from;
    struct memory_key to;
    if (transfer->wake_count != 1 || transfer->other_count < 0)
        return -EINVAL;
    TRY(futex_key(task, transfer->from, &from));
    TRY(futex_key(task, transfer->to, &to));
    if (memory_keys_equal(from, to))
        return -EINVAL;
    struct futex_comparison comparison;
    TRY(futex_compare(table, transfer, from, to, &comparison));

    int count = 0;
    struct futex_waiter *next = futex_first_to_wake(table, from);
    for (; next && next->arrival < comparison.moment && count <= transfer->other_count; count++) {
        struct futex_waiter *waiter = next;
        if (waiter->purpose != AWAITS_REQUEUE_TO_LOCK || !memory_keys_equal(waiter->lock_key, to))
            return -EINVAL;
        next = futex_next_waiter(waiter);
        futex_wake_waiter(table, waiter);
    }
    return count;
}

static uaddr without_mark(uaddr entry)
{
    return uaddr_make(entry.va & ~UINT64_C(1));
}

/* `pending` says that the task was locking or unlocking it, and may owe a waiter its wake. */
static int mark_owner_dead(struct task *task, uaddr entry, uint64_t offset, bool pending)
{
    bool inheriting = entry.va & 1;
    uaddr address = uaddr_add(without_mark(entry), offset);
    uint32_t value = 0;
    if (address.va % sizeof(value) != 0)
        return -EINVAL;
    TRY(COPY_IN(value, address));
    bool owes_wake = pending && owner_in(value) == 0;
    for (int attempt = 0; owner_in(value) == task->tid && attempt < EXCHANGE_ATTEMPTS_MAX;
         attempt++) {
        uint32_t dead = (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED;
        if (TRY(futex_exchange(task, address, &value, dead))) {
            owes_wake = value & FUTEX_WAITERS;
            break;
        }
    }
    if (owes_wake && !inheriting)
        futex_wake(task, address, true, 1, FUTEX_ANY_BIT);
    return 0;
}

static int walk_robust_list(struct task *task, uaddr list)
{
    struct linux_robust_list_head head;
    TRY(COPY_IN(head, list));
    uaddr entry = head.first;
    for (int count = 0; count < ROBUST_LIST_LIMIT && without_mark(entry).va != list.va; count++) {
        uaddr next = {0}; /* read first: once the futex is free, its entry may be reused */
        int linked = COPY_IN(next, without_mark(entry));
        if (without_mark(entry).va != without_mark(head.pending).va)
            TRY(mark_owner_dead(task, entry, head.futex_offset, false));
        TRY(linked);
        entry = next;
    }
    if (uaddr_is_null(without_mark(head.pending)))
        return 0;
    return mark_owner_dead(task, head.pending, head.futex_offset, true);
}

void futex_abandon(struct task *task)
{
    struct futex_table *table = task->kernel->futexes;
    if (!uaddr_is_null(task->futexes.robust_list))
        walk_robust_list(task, task->futexes.robust_list);
    task->futexes.robust_list = (uaddr){0};

    table->abandonments++;
    task->futexes.abandoned = task_has_exited(task);
    LIST_FOR_EACH (struct futex_waiter, waiter, &task->futexes.contenders, contender_link) {
        waiter->dead_owner = task->tid;
        futex_wake_waiter(table, waiter);
    }
}
