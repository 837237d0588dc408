/* The fixed queue of bytes on each side of a line discipline. Zeroed is empty. */
#pragma once

#include "platform/base/bytes.h"

enum { RING_BYTES = 32768 };

struct ring {
    size_t taken, added; /* they only grow, and are reduced to index `data` */
    uint8_t data[RING_BYTES];
};

static inline size_t ring_length(const struct ring *ring)
{
    return ring->added - ring->taken;
}

static inline size_t ring_room(const struct ring *ring)
{
    return RING_BYTES - ring_length(ring);
}

/* Adds what fits, and returns how much. */
static inline size_t ring_add(struct ring *ring, struct bytes from)
{
    from = bytes_up_to(from, ring_room(ring));
    size_t first = span_copy(span_after(SPAN_OF(ring->data), ring->added % RING_BYTES), from);
    span_copy(SPAN_OF(ring->data), bytes_after(from, first));
    ring->added += from.length;
    return from.length;
}

static inline size_t ring_take(struct ring *ring, struct span to)
{
    to = span_up_to(to, ring_length(ring));
    size_t first = span_copy(to, bytes_after(BYTES_OF(ring->data), ring->taken % RING_BYTES));
    span_copy(span_after(to, first), BYTES_OF(ring->data));
    ring->taken += to.length;
    return to.length;
}

/* Keeps at most the oldest `length` bytes. */
static inline void ring_truncate(struct ring *ring, size_t length)
{
    ring->added = ring->taken + MIN(length, ring_length(ring));
}
