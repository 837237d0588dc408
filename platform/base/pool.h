/*
 * Blocks of one size, whose addresses never serve another pool, so a stale pointer does not meet
 * another layout. Only heap.c calls these functions.
 */
#pragma once

#include "platform/base/list.h"

/* Zeroed is empty. */
struct pool {
    struct free_block *first_blocks; /* those of its first few that are free */
    size_t first_bytes;
    struct list slabs; /* those with room, the empty ones last */
};

struct slab;

/* Zeroed memory, or NULL. The size must always be the same, and a multiple of 16. */
void *pool_take(struct pool *pool, size_t size, struct slab **slab);

/* Overwrites only the block's first word. */
void pool_give_back(struct pool *pool, struct slab *slab, void *block);

/* Returns the pages of every empty slab to the host, and keeps their addresses. */
void pools_trim(void);
