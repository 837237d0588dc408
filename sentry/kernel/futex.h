/*
 * Futexes. Private and shared ones wait in one table, under the key of their word. Every function
 * works on the running task's memory, and may block.
 */
#pragma once

#include "platform/base/tree.h"
#include "sentry/core/wait.h"
#include "sentry/mm/mm.h"

struct task;

enum { FUTEX_WAKE_SLOTS = 256 };

#define FUTEX_ANY_BIT UINT32_MAX

/* Zeroed is empty. */
struct futex_table {
    struct tree waiters;                  /* by the hash of their key, and then oldest first */
    uint64_t wakes;                       /* counts attempts to wake */
    uint64_t last_wake[FUTEX_WAKE_SLOTS]; /* that count at the latest attempt, by hash */
    struct list handovers; /* of priority-inheriting futexes: under way, or waiting their turn */
    uint64_t abandonments; /* counts the tasks that have given theirs up */
};

/* Zeroed is a new thread's. */
struct task_futexes {
    uint64_t wakes_seen; /* the table's count at some moment before the current call began */
    uaddr robust_list;
    struct list contenders;       /* the waiters for priority-inheriting futexes that it owns */
    struct futex_waiter *locking; /* its own wait for such a futex */
    bool abandoned;               /* it is exiting, and has given those futexes up */
};

struct futex_word {
    uaddr address;
    bool shared;
};

struct futex_condition {
    struct futex_word word;
    uint32_t value;
};

/* Deadlines are monotonic. A wait gives -EAGAIN, -ETIMEDOUT or -ERESTARTSYS unless it is woken.
 * If the freezer unwinds it, `condition` becomes what to wait for next. */
int futex_wait(struct task *task, struct futex_condition *condition, uint32_t bitset,
               int64_t deadline);

/* Gives the index of a futex that was woken. */
int futex_wait_any(struct task *task, const struct futex_condition *conditions, size_t count,
                   int64_t deadline);

/* Wakes up to `count` waiters, and at least one if there is any. Gives how many. */
int futex_wake(struct task *task, uaddr address, bool shared, int count, uint32_t bitset);

struct futex_transfer {
    struct futex_word from, to;
    int wake_count;
    int other_count;          /* to move, or for futex_operate to wake on `to` */
    const uint32_t *expected; /* optional: the value that `from` must have */
};

/* Both give how many waiters they woke or moved. `operation` is FUTEX_WAKE_OP's. */
int futex_requeue(struct task *task, const struct futex_transfer *transfer);
int futex_operate(struct task *task, const struct futex_transfer *transfer, uint32_t operation);

/* Priority-inheriting futexes. They pass from owner to waiter in the order of arrival. */
int futex_lock(struct task *task, struct futex_word word, int64_t deadline);
int futex_try_lock(struct task *task, struct futex_word word);
int futex_unlock(struct task *task, struct futex_word word);
int futex_wait_then_lock(struct task *task, struct futex_condition condition,
                         struct futex_word lock, int64_t deadline);
int futex_requeue_to_lock(struct task *task, const struct futex_transfer *transfer);

/* At exit and exec: marks the robust futexes that the task holds, and frees its contenders. */
void futex_abandon(struct task *task);
