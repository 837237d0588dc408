#include "platform/base/pool.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "platform/base/bytes.h"
#include "platform/base/syscall.h"

enum {
    /* A pool keeps so much from malloc for good, which spares a start a page fault for each. */
    FIRST_BYTES = 16 * 1024,
    SLAB_BYTES = 128 * 1024,
    SLABS_IN_A_BATCH = 512,
};

struct free_block {
    struct free_block *next;
};

struct slab {
    struct list_link in_pool;
    struct list_link emptied;
    uint8_t *memory;
    struct free_block *free;
    size_t size;
    size_t carved; /* the bytes after these are zero */
    size_t live;
};

/* Slabs with no live block that still have their pages. */
static struct list emptied_slabs;

static void *map_memory(size_t size)
{
    int64_t address = HOST_SYSCALL(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address < 0 ? NULL : (void *)address;
}

/* These last for ever, so each would pin a page of malloc's. */
static struct slab *make_slab(size_t size)
{
    static struct slab *batch;
    static size_t left;
    if (!left) {
        batch = map_memory(SLABS_IN_A_BATCH * sizeof(*batch));
        left = batch ? SLABS_IN_A_BATCH : 0;
    }
    uint8_t *memory = left ? map_memory(size) : NULL;
    if (!memory)
        return NULL;
    struct slab *slab = &batch[--left];
    *slab = (struct slab){.memory = memory, .size = size};
    return slab;
}

static void *pop(struct free_block **list, size_t size)
{
    struct free_block *block = *list;
    *list = block->next;
    span_zero(span_make(block, size));
    return block;
}

static void *take_from_slab(struct slab *slab, size_t size)
{
    void *block = slab->free ? pop(&slab->free, size) : &slab->memory[slab->carved];
    if (block == &slab->memory[slab->carved])
        slab->carved += size;
    if (slab->live++ == 0)
        list_remove(&slab->emptied);
    if (!slab->free && slab->size - slab->carved < size)
        list_remove(&slab->in_pool);
    return block;
}

void *pool_take(struct pool *pool, size_t size, struct slab **slab)
{
    *slab = NULL;
    if (pool->first_blocks)
        return pop(&pool->first_blocks, size);
    if (pool->first_bytes < FIRST_BYTES) {
        pool->first_bytes += size;
        return calloc(1, size);
    }
    *slab = LIST_FRONT(&pool->slabs, struct slab, in_pool);
    if (!*slab) {
        *slab = make_slab(MAX(size, (size_t)SLAB_BYTES));
        if (!*slab)
            return NULL;
        list_append(&pool->slabs, &(*slab)->in_pool);
    }
    return take_from_slab(*slab, size);
}

void pool_give_back(struct pool *pool, struct slab *slab, void *block)
{
    struct free_block **list = slab ? &slab->free : &pool->first_blocks;
    struct free_block *freed = block;
    freed->next = *list;
    *list = freed;
    if (!slab)
        return;
    if (--slab->live == 0) {
        list_remove(&slab->in_pool);
        list_append(&pool->slabs, &slab->in_pool);
        list_append(&emptied_slabs, &slab->emptied);
    } else if (!list_is_linked(&slab->in_pool)) {
        list_prepend(&pool->slabs, &slab->in_pool);
    }
}

void pools_trim(void)
{
    for (struct slab *slab = NULL; (slab = LIST_POP(&emptied_slabs, struct slab, emptied));) {
        if (HOST_SYSCALL(SYS_madvise, slab->memory, slab->size, MADV_DONTNEED) < 0)
            continue;
        slab->free = NULL;
        slab->carved = 0;
    }
}
