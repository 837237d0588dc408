/* The stream and the objects of sentry/core/image.h. Each test has one visitor for both ways. */
#include "sentry/core/image.h"

#include "sentry/core/credentials.h"
#include "sentry/fs/pipe/byte_queue.h"
#include "tests/unit/fiber_test.h"
#include "tests/unit/memory_store.h"

enum { BUFFER_BYTES = 64 * 1024, LONG_CHAIN = 1000 };

typedef void visitor(struct image *image);

/* `reason` is a part of the expected failure's, or NULL for a success. */
static void run(struct memory_store *store, bool loading, visitor *visit, const char *reason)
{
    struct image image = {.loading = loading, .store = &store->store};
    visit(&image);
    int result = image_finish(&image);
    image_close(&image);
    ck_assert_msg(reason ? result < 0 && strstr(image.reason.data, reason) : result == 0, "%d: %s",
                  result, image.reason.data ?: "no failure");
    text_free(&image.reason);
}

static void save_and_load(visitor *saver, visitor *loader, const char *reason)
{
    SCOPED_MEMORY_STORE(store);
    run(&store, false, saver, NULL);
    run(&store, true, loader, reason);
}

#define EXPECT(image, type, value)                      \
    ({                                                  \
        type field_ = (image)->loading ? 0 : (value);   \
        VISIT(image, field_);                           \
        ck_assert((image)->error || field_ == (value)); \
    })

static void visit_bounds(struct image *image)
{
    for (int bit = 0; bit < 64; bit++) {
        uint64_t power = UINT64_C(1) << bit;
        EXPECT(image, uint64_t, power);
        EXPECT(image, uint64_t, power - 1);
        EXPECT(image, int64_t, (int64_t) ~(power - 1));
        uint64_t visited = image_unsigned(image, image->loading ? 0 : power, power);
        ck_assert(image->error || visited == power);
    }
    EXPECT(image, uint64_t, UINT64_MAX);
    EXPECT(image, uint32_t, UINT32_MAX);
    EXPECT(image, int32_t, INT32_MIN);
    EXPECT(image, int16_t, INT16_MIN);
    EXPECT(image, uint8_t, UINT8_MAX);
    EXPECT(image, bool, true);
}

FIBER_TEST(numbers_keep_their_values)
{
    save_and_load(visit_bounds, visit_bounds, NULL);
}

static void save_256(struct image *image)
{
    EXPECT(image, int, 256);
    EXPECT(image, int, 7);
}

static void load_byte(struct image *image)
{
    uint8_t byte = 1;
    ck_assert_int_eq(VISIT(image, byte), 0);
    ck_assert_int_eq(image_signed(image, 0, 5, 9), 5); /* within its bounds, even now */
    ck_assert_int_eq(image_fail(image, -EIO, "a later failure"), -EINVAL);
}

static void load_count(struct image *image)
{
    ck_assert_uint_eq(image_count(image, 0, SIZE_MAX), 0);
}

static void load_one_number(struct image *image)
{
    image_unsigned(image, 0, UINT64_MAX);
}

static void save_endless_number(struct image *image)
{
    for (int index = 0; index < 20; index++)
        image_span(image, span_make((uint8_t[]){0xff}, 1));
}

static void save_too_wide_number(struct image *image)
{
    uint8_t digits[] = {0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 2};
    image_span(image, SPAN_OF(digits));
}

FIBER_TEST(refuses_numbers_out_of_bounds)
{
    save_and_load(save_256, load_byte, "corrupt: bad number");
    save_and_load(save_256, load_count, "bad count");
    save_and_load(save_256, load_one_number, "bad end");
    save_and_load(save_endless_number, load_one_number, "bad number");
    save_and_load(save_too_wide_number, load_one_number, "bad number");
}

static uint8_t pattern[3 * BUFFER_BYTES];
static size_t padding;

static void visit_after_padding(struct image *image)
{
    SCOPED_TEXT(storage);
    struct bytes expected = bytes_up_to(BYTES_OF(pattern), padding);
    struct bytes bytes = image->loading ? (struct bytes){0} : expected;
    image_bytes(image, &bytes, padding, &storage);
    EXPECT(image, int64_t, INT64_MIN);
    char name[8] = "seventy";
    if (image->loading)
        span_copy_string(SPAN_OF(name), bytes_of_string("other"));
    image_string(image, SPAN_OF(name));
    ck_assert(image->error || (bytes_equal(bytes, expected) && strcmp(name, "seventy") == 0));
}

static void fill_pattern(void)
{
    for (size_t index = 0; index < sizeof(pattern); index++)
        pattern[index] = index % 251;
}

FIBER_TEST(fields_straddle_the_buffer)
{
    fill_pattern();
    for (padding = BUFFER_BYTES - 24; padding <= BUFFER_BYTES; padding++)
        save_and_load(visit_after_padding, visit_after_padding, NULL);
    padding = sizeof(pattern);
    save_and_load(visit_after_padding, visit_after_padding, NULL);
}

static void visit_queue(struct image *image)
{
    enum { DROPPED = 1000 };
    static uint8_t found[sizeof(pattern) - DROPPED];
    struct byte_queue queue = {0};
    if (!image->loading) {
        byte_queue_append(&queue, BYTES_OF(pattern));
        byte_queue_drop(&queue, DROPPED);
    }
    ck_assert_int_eq(byte_queue_visit(image, &queue, sizeof(found)), 0);
    struct uio to = uio_to_span(SPAN_OF(found));
    ck_assert_int_eq(byte_queue_read(&queue, &to, SIZE_MAX), sizeof(found));
    ck_assert(bytes_equal(BYTES_OF(found), bytes_after(BYTES_OF(pattern), DROPPED)));
    ck_assert_uint_eq(queue.removed, sizeof(pattern));
    byte_queue_free(&queue);
}

FIBER_TEST(a_byte_queue_keeps_its_place)
{
    fill_pattern();
    save_and_load(visit_queue, visit_queue, NULL);
}

/* `inner` is visited within the description, and `later` in a deferred step. */
struct node {
    struct refcount references;
    int value;
    struct node *inner;
    struct node *later; /* not a reference */
};

int node_visit(struct image *image, struct node **object);

static struct node *node_create(int value, struct node *inner)
{
    struct node *node = NEW(struct node);
    *node = (struct node){REFCOUNT_ONE, value, inner, NULL};
    return node;
}

static struct node *node_take(struct node *node)
{
    refcount_take(&node->references);
    return node;
}

static void node_put(struct node *node)
{
    while (node && refcount_drop(&node->references)) {
        AUTO_FREE struct node *gone = node;
        node = gone->inner;
    }
}
DEFINE_OWNED(node, node_put);

static int visit_later(struct image *image, void *object)
{
    struct node *node = object;
    OWNED(node) later = node->later ? node_take(node->later) : NULL;
    node_visit(image, &later);
    node->later = later;
    return 0;
}

static int describe_node(struct image *image, struct node **node)
{
    if (image->loading)
        *node = node_create(0, NULL);
    VISIT(image, (*node)->value);
    TRY(node_visit(image, &(*node)->inner));
    return image_defer(image, visit_later, *node);
}

DEFINE_VISIT(node, describe_node, node_take, node_put);

static int check_circle(struct image *image, void *object)
{
    const struct node *first = object;
    ck_assert(first->later->later == first && first->later->value == 2);
    ck_assert(first->inner == first->later->inner && first->inner->value == 3);
    EXPECT(image, int, 4);
    return 0;
}

/* Two nodes that name each other, and share a third. */
static void visit_circle(struct image *image)
{
    static struct node *second;
    OWNED(node) first = NULL;
    if (!image->loading) {
        first = node_create(1, node_create(3, NULL));
        second = first->later = node_create(2, node_take(first->inner));
        second->later = first;
    }
    if (node_visit(image, &first) == 0)
        image_defer_to_end(image, check_circle, first);
    if (!image->loading) {
        ck_assert_int_eq(image_finish(image), 0);
        node_put(second);
    }
}

FIBER_TEST(objects_are_shared_and_circles_close)
{
    save_and_load(visit_circle, visit_circle, NULL);
}

FIBER_TEST(every_truncation_fails_without_a_leak)
{
    static visitor *const visitors[] = {visit_circle, visit_bounds, visit_after_padding};
    padding = 9;
    for (size_t index = 0; index < ARRAY_LENGTH(visitors); index++) {
        SCOPED_MEMORY_STORE(store);
        run(&store, false, visitors[index], NULL);
        while (store.sizes[0] > 0) {
            memory_store_resize(&store, 0, store.sizes[0] - 1);
            run(&store, true, visitors[index], "the image is corrupt");
        }
    }
}

static void visit_chain(struct image *image)
{
    OWNED(node) chain = NULL;
    for (int count = 0; !image->loading && count < LONG_CHAIN; count++)
        chain = node_create(count, chain);
    node_visit(image, &chain);
}

static void forge_chain(struct image *image)
{
    for (int count = 0; count < LONG_CHAIN; count++) {
        image_unsigned(image, 1, 1); /* a description follows */
        EXPECT(image, int, count);
    }
}

FIBER_TEST(nesting_is_bounded)
{
    SCOPED_MEMORY_STORE(store);
    run(&store, false, visit_chain, "bad nesting");
    save_and_load(forge_chain, visit_chain, "bad nesting");
}

static void save_node_twice(struct image *image)
{
    OWNED(node) node = node_create(1, NULL);
    node_visit(image, &node);
    node_visit(image, &node);
}

static void load_node_as_credentials(struct image *image)
{
    OWNED(node) node = NULL;
    struct credentials *credentials = NULL;
    ck_assert_int_eq(node_visit(image, &node), 0);
    ck_assert_int_eq(credentials_visit(image, &credentials), -EINVAL);
    ck_assert_ptr_null(credentials);
}

FIBER_TEST(refuses_an_object_of_another_type_or_none)
{
    save_and_load(save_node_twice, load_node_as_credentials, "bad credentials");
    save_and_load(save_256, visit_chain, "bad node");
}

static int write_nothing(struct image_store *store, uint32_t part, uint64_t offset,
                         struct bytes from)
{
    (void)store, (void)part, (void)offset, (void)from;
    return -ENOSPC;
}

FIBER_TEST(a_store_that_fails_is_named)
{
    SCOPED_MEMORY_STORE(store);
    store.store.write = write_nothing;
    run(&store, false, visit_bounds, "cannot write the state: No space left");
    run(&store, true, visit_bounds, "cannot open the state: No such file");
}

static int counter;

static int count_write(struct image_store *store, uint32_t part, uint64_t offset, struct bytes from)
{
    (void)store, (void)part, (void)offset, (void)from;
    counter++;
    return 0;
}

static void visit_counter(struct image *image)
{
    image_span(image, span_make(pattern, BUFFER_BYTES));
    ck_assert_int_eq(VISIT(image, counter), 0);
    ck_assert_int_eq(counter, 1);
}

FIBER_TEST(saving_keeps_what_a_callback_changes_meanwhile)
{
    SCOPED_MEMORY_STORE(store);
    store.store.write = count_write;
    run(&store, false, visit_counter, NULL);
}

UNIT_MAIN("image", numbers_keep_their_values, refuses_numbers_out_of_bounds,
          fields_straddle_the_buffer, a_byte_queue_keeps_its_place,
          objects_are_shared_and_circles_close, every_truncation_fails_without_a_leak,
          nesting_is_bounded, refuses_an_object_of_another_type_or_none,
          a_store_that_fails_is_named, saving_keeps_what_a_callback_changes_meanwhile)
