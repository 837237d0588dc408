/* Futexes. Private and shared ones wait in one table, under the key of their word. */
#pragma once

#include "platform/base/table.h"
#include "sentry/mm/mm.h"

struct task;

/* Zeroed is empty. */
struct futex_table {
    struct table queues;
};

/* Zeroed is a new thread's. */
struct task_futexes {
    uaddr robust_list;
    struct list contended; /* priority-inheriting futexes that it owns and others wait for */
};

/* Wakes up to `count` waiters on a word of the running task's memory, and counts them. */
int futex_wake(struct task *task, uaddr address, bool shared, int count, uint32_t bitset);

#define FUTEX_ANY_BIT UINT32_MAX
