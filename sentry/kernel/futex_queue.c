#include "sentry/kernel/futex_queue.h"

#include "sentry/core/usercopy.h"

#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

enum { COMPARISONS_MAX = 8 };

static uint64_t hash_of(struct memory_key key)
{
    return (key.object * GOLDEN_RATIO + key.offset) * GOLDEN_RATIO;
}

static uint64_t *last_wake_of(struct futex_table *table, struct memory_key key)
{
    return &table->last_wake[(hash_of(key) >> 32) % FUTEX_WAKE_SLOTS];
}

int futex_key(struct task *task, struct futex_word word, struct memory_key *key)
{
    struct urange range;
    if (word.address.va % sizeof(uint32_t) != 0)
        return -EINVAL;
    if (!urange_make(word.address, sizeof(uint32_t), &range))
        return -EFAULT;
    return mm_memory_key(task->mm, word.address, word.shared, key);
}

void futex_enqueue(struct futex_table *table, struct futex_waiter *waiter)
{
    waiter->arrival = table->wakes;
    tree_insert(&table->waiters, &waiter->link, hash_of(waiter->key));
}

void futex_dequeue(struct futex_table *table, struct futex_waiter *waiter)
{
    if (tree_is_linked(&waiter->link))
        tree_remove(&table->waiters, &waiter->link);
    list_remove(&waiter->contender_link);
    waiter->owner = NULL;
}

void futex_wake_waiter(struct futex_table *table, struct futex_waiter *waiter)
{
    futex_dequeue(table, waiter);
    fiber_wake(waiter->task->caller.fiber);
}

static struct futex_waiter *match_from(struct tree_link *link, struct memory_key key)
{
    for (uint64_t hash = hash_of(key); link && link->key == hash; link = tree_next(link)) {
        struct futex_waiter *waiter = LINK_OWNER(link, struct futex_waiter, link);
        if (memory_keys_equal(waiter->key, key))
            return waiter;
    }
    return NULL;
}

struct futex_waiter *futex_first_waiter(struct futex_table *table, struct memory_key key)
{
    return match_from(tree_at_or_above(&table->waiters, hash_of(key)), key);
}

struct futex_waiter *futex_first_to_wake(struct futex_table *table, struct memory_key key)
{
    *last_wake_of(table, key) = ++table->wakes;
    return futex_first_waiter(table, key);
}

struct futex_waiter *futex_next_waiter(const struct futex_waiter *waiter)
{
    return match_from(tree_next(&waiter->link), waiter->key);
}

int futex_read(uaddr address, uint32_t *value)
{
    TRY(copy_synchronize());
    return COPY_IN(*value, address);
}

/* It counts as a wake from the start, so whoever arrives meanwhile reads the word again. */
int futex_compare(struct futex_table *table, const struct futex_transfer *transfer,
                  struct memory_key from, struct memory_key to, struct futex_comparison *comparison)
{
    comparison->missed_wake = true;
    for (int attempt = 0; attempt < COMPARISONS_MAX && comparison->missed_wake; attempt++) {
        comparison->moment = *last_wake_of(table, from) = ++table->wakes;
        uint32_t value = 0;
        TRY(futex_read(transfer->from.address, &value));
        if (value != *transfer->expected)
            return -EAGAIN;
        comparison->missed_wake = *last_wake_of(table, to) > comparison->moment;
    }
    return 0;
}

int futex_exchange(struct task *task, uaddr address, uint32_t *value, uint32_t desired)
{
    uint64_t found = *value;
    TRY(context_compare_exchange(task->caller.context, address, sizeof(*value), &found, desired));
    bool stored = found == *value;
    *value = (uint32_t)found;
    return stored;
}

/*
 * The first reading may date from the start of the call. It stands if nobody has tried to wake the
 * futex since before then; otherwise only a reading made while queued rules out a missed wake.
 */
static int enqueue_if_equal(struct task *task, struct futex_condition condition,
                            struct futex_waiter *waiter)
{
    struct futex_table *table = task->kernel->futexes;
    uint32_t value = 0;
    TRY(futex_key(task, condition.word, &waiter->key));
    TRY(COPY_IN(value, condition.word.address));
    if (value != condition.value)
        return -EAGAIN;
    waiter->task = task;
    futex_enqueue(table, waiter);
    if (*last_wake_of(table, waiter->key) > task->futexes.wakes_seen)
        TRY(futex_read(condition.word.address, &value));
    return value == condition.value ? 0 : -EAGAIN;
}

/* The index of a waiter that was queued and has been woken, or `otherwise`. */
static int find_woken(const struct futex_waiter *waiters, size_t count, int otherwise)
{
    for (size_t index = 0; index < count; index++) {
        if (waiters[index].task && !tree_is_linked(&waiters[index].link))
            return (int)index;
    }
    return otherwise;
}

/* Whoever moved the waiter gave an address of its own, which may mean another word here. */
static int read_new_word(struct task *task, struct futex_waiter *waiter)
{
    struct memory_key key;
    TRY(futex_key(task, waiter->moved_to, &key));
    if (!memory_keys_equal(key, waiter->key))
        return -EFAULT;
    return futex_read(waiter->moved_to.address, &waiter->value_there);
}

int futex_sleep(struct task *task, const struct futex_condition *conditions,
                struct futex_waiter *waiters, size_t count, int64_t deadline)
{
    int result = 0;
    for (size_t index = 0; index < count && result == 0; index++)
        result = enqueue_if_equal(task, conditions[index], &waiters[index]);
    while (result == 0 && find_woken(waiters, count, -1) < 0)
        result = wait_sleep(deadline);
    if (task->caller.cut_short && waiters->was_moved && read_new_word(task, waiters) < 0)
        waiters->moved_to = (struct futex_word){0};
    result = find_woken(waiters, count, result);
    for (size_t index = 0; index < count; index++)
        futex_dequeue(task->kernel->futexes, &waiters[index]);
    if (result >= 0)
        task->futexes.wakes_seen = task->kernel->futexes->wakes;
    return result;
}
