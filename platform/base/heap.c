#include "platform/base/heap.h"

#include <stdlib.h>

struct allocation {
    struct pool *pool;
    struct budget *budget;
    size_t size; /* header included; zero once freed */
    struct allocation *next_free;
};

static struct budget *selected_budget;
static size_t live_count;

bool budget_charge(struct budget *budget, uint64_t amount)
{
    if (!budget)
        return true;
    if (budget->used > budget->limit || amount > budget->limit - budget->used)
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
    struct allocation *header = pool ? pool->free : NULL;
    if (header) {
        pool->free = header->next_free;
        span_zero(span_make(header, size));
    } else {
        header = calloc(1, size);
    }
    if (!header) {
        budget_refund(selected_budget, size);
        return NULL;
    }
    *header = (struct allocation){pool, selected_budget, size, NULL};
    live_count++;
    return header + 1;
}

void *pool_allocate(struct pool *pool)
{
#ifdef INSTRUMENTED_BUILD
    return allocate(NULL, pool->object_size); /* the sanitizer must see each free */
#else
    return allocate(pool, pool->object_size);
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
    header->size = 0;
    live_count--;
    if (!header->pool) {
        free(header);
        return;
    }
    header->next_free = header->pool->free;
    header->pool->free = header;
}

size_t heap_live_count(void)
{
    return live_count;
}
