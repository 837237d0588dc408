/* Guest addresses: a type that cannot be dereferenced or mistaken for a length. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PAGE_BYTES UINT64_C(4096)

/* The end of user space as Linux defines it on x86-64 with four-level paging. */
#define USER_ADDRESS_END UINT64_C(0x7ffffffff000)

typedef struct {
    uint64_t va;
} uaddr;

/* A half-open range that does not wrap and lies within user space. */
struct urange {
    uint64_t start;
    uint64_t end;
};

static inline uaddr uaddr_make(uint64_t va)
{
    return (uaddr){va};
}

/* Wraps like the processor; a copy at the result fails if it left user space. */
static inline uaddr uaddr_add(uaddr address, uint64_t offset)
{
    return (uaddr){address.va + offset};
}

static inline bool uaddr_is_null(uaddr address)
{
    return address.va == 0;
}

static inline bool urange_make(uaddr start, uint64_t length, struct urange *range)
{
    if (length > USER_ADDRESS_END || start.va > USER_ADDRESS_END - length)
        return false;
    *range = (struct urange){start.va, start.va + length};
    return true;
}

static inline uint64_t urange_length(struct urange range)
{
    return range.end - range.start;
}

static inline bool urange_overlaps(struct urange first, struct urange second)
{
    return first.start < second.end && second.start < first.end;
}

static inline bool urange_contains(struct urange outer, struct urange inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline uint64_t page_floor(uint64_t value)
{
    return value & ~(PAGE_BYTES - 1);
}

/* Wraps to zero within a page of 2^64. */
static inline uint64_t page_ceil(uint64_t value)
{
    return page_floor(value + PAGE_BYTES - 1);
}

static inline bool page_aligned(uint64_t value)
{
    return value == page_floor(value);
}
