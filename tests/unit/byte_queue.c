#include "sentry/fs/pipe/byte_queue.h"

#include "tests/unit/unit.h"

enum { PERIOD = 251, PIECE_MAX = 150000 };

static uint8_t pattern[PIECE_MAX + PERIOD];
static uint8_t found[PIECE_MAX];

static struct bytes stream_at(uint64_t position, size_t length)
{
    return bytes_slice(BYTES_OF(pattern), position % PERIOD, length);
}

/* Sizes of every magnitude, the same in every run. */
static size_t next_size(void)
{
    static uint32_t state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 8) % PIECE_MAX >> (state >> 28);
}

START_TEST(keeps_order_across_chunks)
{
    for (size_t index = 0; index < sizeof(pattern); index++)
        pattern[index] = index % PERIOD;
    struct byte_queue queue = {0};
    for (int round = 0; round < 2000; round++) {
        size_t size = next_size();
        ck_assert_int_eq(byte_queue_append(&queue, stream_at(queue.removed + queue.length, size)),
                         size);

        size_t offset = MIN(next_size(), queue.length);
        struct uio to = uio_to_span(SPAN_OF(found));
        size = MIN(next_size(), queue.length - offset);
        ck_assert_int_eq(byte_queue_peek(&queue, offset, &to, size), size);
        ck_assert(bytes_equal(bytes_make(found, size), stream_at(queue.removed + offset, size)));

        to = uio_to_span(SPAN_OF(found));
        size = (size_t)byte_queue_read(&queue, &to, next_size());
        ck_assert(bytes_equal(bytes_make(found, size), stream_at(queue.removed - size, size)));
    }
    byte_queue_free(&queue);
    ck_assert_uint_eq(heap_live_count(), 0);
}
END_TEST

START_TEST(stops_at_the_budget)
{
    struct budget budget = {.limit = 100000};
    budget_select(&budget);
    struct byte_queue queue = {0};
    int64_t taken = byte_queue_append(&queue, BYTES_OF(pattern));
    ck_assert(taken > 0 && (uint64_t)taken < budget.limit);
    ck_assert_int_eq(byte_queue_append(&queue, BYTES_OF(pattern)), -ENOMEM);
    byte_queue_drop(&queue, (size_t)taken);
    ck_assert_uint_eq(budget.used, 0);
    budget_select(NULL);
}
END_TEST

UNIT_MAIN("byte_queue", keeps_order_across_chunks, stops_at_the_budget)
