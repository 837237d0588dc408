#include "platform/base/heap.h"

#include <malloc.h>
#include <stdlib.h>

/* A trim takes longer in a large heap, so there it waits for more to be freed. */
enum { SURPLUS_MIN = 1024 * 1024, SURPLUS_SHARE = 8, BLOCK_ALIGNMENT = 16 };

struct allocation {
    struct pool *pool;
    struct budget *budget;
    size_t size; /* header included; zero once freed */
    struct slab *slab;
};

static struct budget *selected_budget;
static size_t live_count;
static size_t live_bytes;
static size_t peak_bytes; /* since the last trim */
static void (*notify_of_surplus)(void);

static bool fits_in_spare(const struct budget *budget, uint64_t amount)
{
    uint64_t usable = budget->limit - budget->reserve + budget_spare(budget);
    return budget->may_use_spare && budget->may_use_spare() &&
           amount <= usable - MIN(budget->used, usable);
}

bool budget_charge(struct budget *budget, uint64_t amount)
{
    if (!budget)
        return true;
    if (amount > budget_room(budget) && !fits_in_spare(budget, amount))
        return false;
    budget->used += amount;
    return true;
}

void budget_refund(struct budget *budget, uint64_t amount)
{
    if (!budget)
        return;
    CHECK(budget->used >= amount);
    budget->used -= amount;
}

struct budget *budget_current(void)
{
    return selected_budget;
}

void budget_select(struct budget *budget)
{
    selected_budget = budget;
}

static struct allocation *header_of(void *memory)
{
    struct allocation *header = (struct allocation *)memory - 1;
    CHECK(header->size != 0);
    return header;
}

static void *allocate(struct pool *pool, size_t size)
{
    if (__builtin_add_overflow(size, sizeof(struct allocation), &size) ||
        !budget_charge(selected_budget, size))
        return NULL;
    struct slab *slab = NULL;
    struct allocation *header = pool ? pool_take(pool, size, &slab) : calloc(1, size);
    if (!header) {
        budget_refund(selected_budget, size);
        return NULL;
    }
    *header = (struct allocation){pool, selected_budget, size, slab};
    live_count++;
    live_bytes += size;
    peak_bytes = MAX(peak_bytes, live_bytes);
    return header + 1;
}

void *pool_allocate(struct pool *pool, size_t size)
{
#ifdef INSTRUMENTED_BUILD
    (void)pool;
    return allocate(NULL, size); /* the sanitizer must see each free */
#else
    return allocate(pool, (size + BLOCK_ALIGNMENT - 1) & -(size_t)BLOCK_ALIGNMENT);
#endif
}

void *heap_allocate(size_t count, size_t element_size)
{
    size_t size = 0;
    return __builtin_mul_overflow(count, element_size, &size) ? NULL : allocate(NULL, size);
}

void *heap_resize(void *memory, size_t count, size_t element_size)
{
    void *resized = heap_allocate(count, element_size);
    if (!resized || !memory)
        return resized;
    span_copy(span_make(resized, count * element_size),
              bytes_make(memory, header_of(memory)->size - sizeof(struct allocation)));
    heap_free(memory);
    return resized;
}

char *heap_string(struct bytes bytes)
{
    char *string = NEW_ARRAY(char, bytes.length + 1);
    if (string)
        span_copy(span_make(string, bytes.length), bytes);
    return string;
}

void heap_free(void *memory)
{
    if (!memory)
        return;
    struct allocation *header = header_of(memory);
    budget_refund(header->budget, header->size);
    live_bytes -= header->size;
    header->size = 0;
    live_count--;
    if (header->pool)
        pool_give_back(header->pool, header->slab, header);
    else
        free(header);
    if (peak_bytes - live_bytes > SURPLUS_MIN + live_bytes / SURPLUS_SHARE && notify_of_surplus)
        notify_of_surplus();
}

void heap_watch_surplus(void (*notify)(void))
{
    notify_of_surplus = notify;
}

void heap_trim(void)
{
    pools_trim();
    malloc_trim(0);
    peak_bytes = live_bytes;
}

size_t heap_live_count(void)
{
    return live_count;
}
