/* The containers, the codec and the allocator. */
#include <stdlib.h>
#include <sys/mman.h>

#include "abi/linux/address.h"
#include "platform/base/codec.h"
#include "platform/base/heap.h"
#include "platform/base/table.h"
#include "platform/base/text.h"
#include "platform/base/tree.h"
#include "tests/unit/unit.h"

enum { ITEMS = 1000, ROUNDS = 50000 };

struct item {
    struct tree_link in_tree;
    struct table_link in_table;
    size_t number;
};

static bool table_has(struct table *table, size_t number)
{
    TABLE_FOR_EACH_MATCH (struct item, item, table, table_hash(0, BYTES_OF(number)), in_table) {
        if (item->number == number)
            return true;
    }
    return false;
}

START_TEST(a_table_that_has_emptied_shrinks)
{
    static struct item items[ITEMS];
    struct table table = {0};
    for (size_t number = 0; number < ITEMS; number++) {
        items[number].number = number;
        table_insert(&table, &items[number].in_table, table_hash(0, BYTES_OF(number)));
    }
    for (size_t number = 1; number < ITEMS; number++)
        table_remove(&table, &items[number].in_table);
    table_insert(&table, &items[1].in_table, table_hash(0, BYTES_OF(items[1].number)));
    ck_assert_uint_lt(table.bucket_count, ITEMS / 8);
    ck_assert(table_has(&table, 0) && table_has(&table, 1) && !table_has(&table, 2));
    table_remove(&table, &items[0].in_table);
    table_remove(&table, &items[1].in_table);
}
END_TEST

START_TEST(a_tree_and_a_table_agree_under_random_changes)
{
    static struct item items[ITEMS];
    struct tree tree = {0};
    struct table table = {0};
    unsigned seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        size_t number = (size_t)rand_r(&seed) % ITEMS;
        struct item *item = &items[number];
        bool present = tree_find(&tree, number);
        if (present != table_has(&table, number) || present != tree_is_linked(&item->in_tree))
            ck_abort_msg("they differ in round %d", round);
        if (present) {
            tree_remove(&tree, &item->in_tree);
            table_remove(&table, &item->in_table);
        } else {
            item->number = number;
            tree_insert(&tree, &item->in_tree, number);
            table_insert(&table, &item->in_table, table_hash(0, BYTES_OF(number)));
        }
    }
    ck_assert_int_le(tree.root->height, 14);
    size_t lowest_next = 0;
    TREE_FOR_EACH (struct item, item, &tree, in_tree) {
        ck_assert_uint_ge(item->number, lowest_next);
        ck_assert_ptr_eq(tree_at_or_above(&tree, lowest_next), &item->in_tree);
        lowest_next = item->number + 1;
        table_remove(&table, &item->in_table);
    }
    ck_assert_uint_eq(heap_live_count(), 0);
}
END_TEST

START_TEST(a_codec_error_is_sticky)
{
    uint8_t storage[6];
    struct writer writer = writer_make(SPAN_OF(storage));
    write_u32(&writer, 0x04030201);
    write_u32(&writer, 5);
    write_u8(&writer, 6);
    ck_assert(writer.failed);
    ck_assert_uint_eq(writer.used, 4);

    struct reader reader = reader_make(writer_bytes(&writer));
    ck_assert_uint_eq(read_u16(&reader), 0x0201);
    ck_assert_uint_eq(read_u32(&reader), 0);
    ck_assert_uint_eq(read_u8(&reader), 0);
    ck_assert(!reader_finished(&reader));
}
END_TEST

START_TEST(a_budget_bounds_allocation_and_is_refunded)
{
    struct budget budget = {.limit = 4096};
    budget_select(&budget);
    ck_assert_ptr_null(heap_allocate(SIZE_MAX / 2, 4));
    struct text text = {0};
    while (!text.failed)
        text_printf(&text, "%d", 7);
    ck_assert_uint_eq(strspn(text.data, "7"), text.length);
    ck_assert_uint_le(budget.used, budget.limit);
    budget_select(NULL);
    text_free(&text);
    ck_assert_uint_eq(budget.used, 0);
}
END_TEST

#ifndef INSTRUMENTED_BUILD
static bool is_resident(const void *memory)
{
    uint8_t page = 0;
    ck_assert_int_eq(mincore((void *)((uintptr_t)memory & -(uintptr_t)PAGE_BYTES), 1, &page), 0);
    return page & 1;
}

START_TEST(a_pool_gives_back_its_pages_and_keeps_its_addresses)
{
    static struct item *items[ROUNDS];
    static struct pool own, other;
    for (int round = 0; round < 2; round++) {
        for (size_t index = 0; index < ROUNDS; index++) {
            items[index] = pool_allocate(&own, sizeof(struct item));
            CHECK(items[index]->number == 0);
            items[index]->number = index + 1;
        }
        for (size_t index = 0; index < ROUNDS - 1; index++)
            heap_free(items[index]);
        heap_trim();
        ck_assert(!is_resident(items[ROUNDS / 2]));
        ck_assert_uint_eq(items[ROUNDS - 1]->number, ROUNDS);
    }
    for (size_t index = 0; index < ROUNDS; index++) {
        ((struct item *)pool_allocate(&other, sizeof(struct item)))->number = SIZE_MAX;
        NEW_ARRAY(struct item, 1)->number = SIZE_MAX;
    }
    for (size_t index = 0; index < ROUNDS; index++)
        CHECK(items[index]->number != SIZE_MAX);
}
END_TEST
#define POOL_TESTS , a_pool_gives_back_its_pages_and_keeps_its_addresses
#else
#define POOL_TESTS
#endif

UNIT_MAIN("base", a_table_that_has_emptied_shrinks, a_tree_and_a_table_agree_under_random_changes,
          a_codec_error_is_sticky, a_budget_bounds_allocation_and_is_refunded POOL_TESTS)
