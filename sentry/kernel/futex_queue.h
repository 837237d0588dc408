/* The table of waiters, which plain and priority-inheriting futexes share. */
#pragma once

#include "sentry/kernel/task.h"

enum futex_purpose { AWAITS_WAKE, AWAITS_LOCK, AWAITS_REQUEUE_TO_LOCK };

/* Lives in the waiting task's fiber. Whoever wakes it takes it out of the table. */
struct futex_waiter {
    struct tree_link link;
    struct memory_key key;
    struct task *task;
    enum futex_purpose purpose;
    uint32_t bitset;
    uint64_t arrival; /* the table's count of wakes as it was queued */

    bool was_moved; /* AWAITS_WAKE: by a requeue, to `moved_to` unless that is null */
    struct futex_word moved_to;
    uint32_t value_there; /* read as the freezer takes it out of the table */

    struct memory_key lock_key; /* AWAITS_REQUEUE_TO_LOCK: where it expects to be sent */
    struct task *owner;         /* AWAITS_LOCK, while it is among that task's contenders */
    struct list_link contender_link;
    int dead_owner; /* AWAITS_LOCK: set if it was woken without the lock */
};

static inline bool memory_keys_equal(struct memory_key left, struct memory_key right)
{
    return left.object == right.object && left.offset == right.offset;
}

/* Checks the address. */
int futex_key(struct task *task, struct futex_word word, struct memory_key *key);

void futex_enqueue(struct futex_table *table, struct futex_waiter *waiter);

/* Accepts a waiter that is not queued. */
void futex_dequeue(struct futex_table *table, struct futex_waiter *waiter);
void futex_wake_waiter(struct futex_table *table, struct futex_waiter *waiter);

/* The waiters on a key, oldest first. Whoever means to wake them begins with the first function. */
struct futex_waiter *futex_first_to_wake(struct futex_table *table, struct memory_key key);
struct futex_waiter *futex_first_waiter(struct futex_table *table, struct memory_key key);
struct futex_waiter *futex_next_waiter(const struct futex_waiter *waiter);

/* The outcome of a requeue's comparison, during which other tasks have run. */
struct futex_comparison {
    uint64_t moment;  /* waiters whose arrival is not before it come after the requeue */
    bool missed_wake; /* the target may have had a wake that was meant for those to be moved */
};

/* Gives -EAGAIN unless the word is as expected. May block. */
int futex_compare(struct futex_table *table, const struct futex_transfer *transfer,
                  struct memory_key from, struct memory_key to,
                  struct futex_comparison *comparison);

/* Sleeps on waiters whose purpose and bitset are set, and gives the index of one that was woken. */
int futex_sleep(struct task *task, const struct futex_condition *conditions,
                struct futex_waiter *waiters, size_t count, int64_t deadline);

/* The word as it is now, not as it was when the call began. May block. */
int futex_read(uaddr address, uint32_t *value);

/* Gives whether it stored `desired`. Either way `*value` gets what was there. May block. */
int futex_exchange(struct task *task, uaddr address, uint32_t *value, uint32_t desired);
