/*
 * The Sentry's allocator. Memory is zeroed, and charged to the budget in force until it is freed.
 * Exhaustion gives NULL. Not thread-safe: the kernel lock guards it.
 */
#pragma once

#include "platform/base/bytes.h"
#include "platform/base/pool.h"

/* Must outlive everything charged to it. */
struct budget {
    uint64_t used;
    uint64_t limit;
    uint64_t reserve; /* the part of the limit that is left to memory which nobody charges */
    /* Optional: whether the running fiber may have some of that, once there is no other room. */
    bool (*may_use_spare)(void);
};

/* That part of the reserve. */
static inline uint64_t budget_spare(const struct budget *budget)
{
    return budget->reserve / 4;
}

/* How much more can be charged. */
static inline uint64_t budget_room(const struct budget *budget)
{
    uint64_t usable = budget->limit - budget->reserve;
    return usable - MIN(budget->used, usable);
}

/* For memory held some other way, such as a memfd's pages. A NULL budget has no limit. */
bool budget_charge(struct budget *budget, uint64_t amount);
void budget_refund(struct budget *budget, uint64_t amount);

/* The budget that allocations are charged to. It is the running fiber's. */
struct budget *budget_current(void);
void budget_select(struct budget *budget);

void *pool_allocate(struct pool *pool, size_t size);

/* One object, from a pool of its own for each place that this is written. */
#define NEW(type)                                    \
    ({                                               \
        static struct pool pool_;                    \
        (type *)pool_allocate(&pool_, sizeof(type)); \
    })

void *heap_allocate(size_t count, size_t element_size);
#define NEW_ARRAY(type, count) ((type *)heap_allocate(count, sizeof(type)))

/* For memory from heap_allocate, or NULL. Growth is zeroed. On failure `memory` stays valid. */
void *heap_resize(void *memory, size_t count, size_t element_size);

/* A terminated copy. */
char *heap_string(struct bytes bytes);

/* Frees what any function here returned. Accepts NULL. */
void heap_free(void *memory);

/* Has `notify` called, from within heap_free, when enough has been freed to be worth a trim. */
void heap_watch_surplus(void (*notify)(void));

/* Returns unused pages to the host. */
void heap_trim(void);

/* How many allocations are live, so that a test can find leaks. */
size_t heap_live_count(void);

static inline void heap_end_of_scope(void *owner)
{
    void *memory = NULL;
    span_copy(SPAN_OF(memory), bytes_make(owner, sizeof(memory)));
    heap_free(memory);
}

/* Frees a pointer variable when its scope ends: `AUTO_FREE char *name = heap_string(...)`. */
#define AUTO_FREE __attribute__((cleanup(heap_end_of_scope)))
