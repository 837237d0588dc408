/* Address spaces in checkpoints, on the fake platform, against a twin that is never restored. */
#include <stdlib.h>
#include <sys/mman.h>

#include "platform/fake/fake.h"
#include "sentry/core/image_pages.h"
#include "sentry/mm/mm_image.h"
#include "tests/unit/fiber_test.h"
#include "tests/unit/memory_store.h"

enum { BASE = 0x10000, PAGES = 96, LONGEST = 24, ROUNDS = 1500, DATA = PROT_READ | PROT_WRITE };

struct guest {
    struct mm *mm;
    struct context *context;
};

static struct guest create(struct platform *platform)
{
    struct guest guest;
    ck_assert_int_eq(mm_create(platform, false, &guest.mm, &guest.context), 0);
    mm_layout(guest.mm)->mapping_top = BASE + PAGES * PAGE_BYTES;
    return guest;
}

static void destroy(struct guest guest)
{
    context_release(guest.context);
    mm_put(guest.mm);
}

static void visit(struct memory_store *store, bool loading, struct platform *platform,
                  struct guest *guests, size_t count)
{
    struct image image = {.loading = loading, .store = &store->store};
    for (size_t index = 0; index < count; index++)
        mm_visit(&image, &(struct mm_setting){.platform = platform}, &guests[index].mm,
                 &guests[index].context);
    ck_assert_msg(image_finish(&image) == 0, "%s", image.reason.data);
    image_close(&image);
}

/* Gives the length of the first space's part. */
static uint64_t save_and_load(struct guest *guests, size_t count)
{
    struct platform *platform = guests->context->space->platform;
    SCOPED_MEMORY_STORE(store);
    visit(&store, false, platform, guests, count);
    for (size_t index = 0; index < count; index++)
        destroy(guests[index]);
    visit(&store, true, platform, guests, count);
    return store.sizes[1];
}

static struct guest fork_guest(struct guest parent)
{
    struct guest child;
    ck_assert_int_eq(mm_fork(parent.mm, parent.context, &child.mm, &child.context), 0);
    return child;
}

static int64_t map(struct guest guest, uaddr start, uint64_t length, int flags)
{
    return mm_map(guest.mm, guest.context,
                  &(struct map_request){start, length, DATA, .flags = flags | MAP_FIXED});
}

static uint32_t word_at(struct guest guest, uint64_t address)
{
    uint32_t word = UINT32_MAX;
    mm_force_read(guest.mm, guest.context, uaddr_make(address), SPAN_OF(word));
    return word;
}

static int64_t fill(struct guest guest, uaddr start, uint64_t length, uint32_t word)
{
    int64_t total = 0;
    for (uint64_t offset = 0; offset < length; offset += PAGE_BYTES, word++)
        total += mm_write(guest.mm, uaddr_add(start, offset), BYTES_OF(word));
    return total;
}

static int64_t change(struct guest *guest, unsigned seed)
{
    static const int advice[] = {MADV_DONTNEED, MADV_DONTNEED, MADV_WIPEONFORK, MADV_KEEPONFORK,
                                 MADV_DONTFORK, MADV_DOFORK,   MADV_DONTDUMP,   MADV_DODUMP};
    uaddr start = uaddr_make(BASE + rand_r(&seed) % PAGES * PAGE_BYTES);
    uint64_t length = (1 + rand_r(&seed) % LONGEST) * PAGE_BYTES;
    uint32_t any = (uint32_t)rand_r(&seed);
    struct remap_request remap = {start, length, (1 + any % LONGEST) * PAGE_BYTES, MREMAP_MAYMOVE,
                                  uaddr_make(BASE + rand_r(&seed) % PAGES * PAGE_BYTES)};
    switch (rand_r(&seed) % 16) {
    case 0 ... 1:
        return map(*guest, start, length, MAP_PRIVATE);
    case 2:
        return mm_unmap(guest->mm, guest->context, start, length / PAGE_BYTES);
    case 3:
        return mm_protect(guest->mm, guest->context, start, length, any % 4 ? DATA : PROT_NONE);
    case 4 ... 5:
        return mm_advise(guest->mm, guest->context, start, length,
                         advice[any % ARRAY_LENGTH(advice)]);
    case 6 ... 8:
        remap.flags |= MREMAP_FIXED;
        return mm_remap(guest->mm, guest->context, &remap);
    case 9:
        remap.flags = 0;
        return mm_remap(guest->mm, guest->context, &remap);
    case 10: {
        struct guest child = fork_guest(*guest);
        destroy(*guest);
        *guest = child;
        return 0;
    }
    default:
        return fill(*guest, start, length, any);
    }
}

static bool look_alike(struct guest first, struct guest second)
{
    struct mapping_view one = {0}, other = {0};
    while (mm_next_mapping(first.mm, one.range.end, &one)) {
        if (!mm_next_mapping(second.mm, other.range.end, &other) ||
            !bytes_equal(BYTES_OF(one.range), BYTES_OF(other.range)) ||
            one.protection != other.protection || one.dumped != other.dumped)
            return false;
    }
    for (uint64_t page = 0; page < PAGES + LONGEST; page++) {
        uaddr address = uaddr_make(BASE + page * PAGE_BYTES);
        uint32_t words[2] = {0};
        if (mm_read(first.mm, address, SPAN_OF(words[0])) !=
                mm_read(second.mm, address, SPAN_OF(words[1])) ||
            words[0] != words[1])
            return false;
    }
    return mm_usage(first.mm).total == mm_usage(second.mm).total;
}

FIBER_TEST(a_restored_space_behaves_like_its_twin)
{
    struct platform *platform = fake_platform_create(NULL, NULL);
    struct guest twin = create(platform);
    struct guest restored = create(platform);
    for (unsigned round = 1; round <= ROUNDS; round++) {
        unsigned seed = round * 2654435761U;
        ck_assert_int_eq(change(&restored, seed), change(&twin, seed));
        if (round % 12 == 0)
            save_and_load(&restored, 1);
        ck_assert_msg(look_alike(twin, restored), "they differ in round %u", round);
    }
    destroy(twin);
    destroy(restored);
    fake_platform_destroy(platform);
}

FIBER_TEST(zero_pages_are_left_out)
{
    struct platform *platform = fake_platform_create(NULL, NULL);
    struct guest guest = create(platform);
    map(guest, uaddr_make(BASE), PAGES * PAGE_BYTES, MAP_PRIVATE);
    fill(guest, uaddr_make(BASE), 4 * PAGE_BYTES, 0);
    fill(guest, uaddr_make(BASE + 50 * PAGE_BYTES), PAGE_BYTES, 7);
    ck_assert_uint_eq(save_and_load(&guest, 1), 4 * PAGE_BYTES);
    ck_assert_uint_eq(word_at(guest, BASE + 3 * PAGE_BYTES), 3);
    ck_assert_uint_eq(word_at(guest, BASE + 50 * PAGE_BYTES), 7);
    destroy(guest);
    fake_platform_destroy(platform);
}

FIBER_TEST(what_was_shared_is_shared_again)
{
    struct platform *platform = fake_platform_create(NULL, NULL);
    struct guest guests[3] = {create(platform)};
    map(guests[0], uaddr_make(BASE), 2 * PAGE_BYTES, MAP_SHARED);
    guests[1] = fork_guest(guests[0]);
    guests[2].mm = mm_take(guests[0].mm);
    ck_assert_int_eq(context_new_thread(guests[0].context, &guests[2].context), 0);
    mm_unmap(guests[0].mm, guests[0].context, uaddr_make(BASE + PAGE_BYTES), PAGE_BYTES);
    for (uint32_t word = 10; word < 40; word += 10) {
        fill(guests[1], uaddr_make(BASE), 2 * PAGE_BYTES, word);
        ck_assert_uint_eq(word_at(guests[0], BASE), word);
        save_and_load(guests, ARRAY_LENGTH(guests));
        ck_assert(guests[0].mm == guests[2].mm && guests[0].context != guests[2].context);
        ck_assert_uint_eq(word_at(guests[0], BASE), word);
        ck_assert_uint_eq(word_at(guests[1], BASE + PAGE_BYTES), word + 1);
    }
    for (size_t index = 0; index < ARRAY_LENGTH(guests); index++)
        destroy(guests[index]);
    fake_platform_destroy(platform);
}

FIBER_TEST(a_memory_file_keeps_its_holes_and_its_ragged_end)
{
    const int64_t size = (INT64_C(1) << 40) + 3;
    int files[] = {host_memory_file("saved", size), host_memory_file("loaded", size)};
    host_write(files[0], bytes_of_string("middle"), size / 2, 0);
    host_write(files[0], bytes_of_string("last"), size - 4, 0);
    SCOPED_MEMORY_STORE(store);
    for (int loading = 0; loading < 2; loading++) {
        struct image image = {.loading = loading, .store = &store.store};
        image_memory_file(&image, files[loading], size);
        ck_assert_int_eq(image_finish(&image), 0);
        image_close(&image);
    }
    ck_assert_uint_lt(store.sizes[0], 3 * PAGE_BYTES);
    char found[7] = "";
    ck_assert_int_eq(host_read(files[1], SPAN_OF(found), size - 4, 0), 4);
    ck_assert_str_eq(found, "last");
    host_read(files[1], SPAN_OF(found), size / 2, 0);
    ck_assert_str_eq(found, "middle");
    host_close(files[0]);
    host_close(files[1]);
}

UNIT_MAIN("memory_image", a_restored_space_behaves_like_its_twin, zero_pages_are_left_out,
          what_was_shared_is_shared_again, a_memory_file_keeps_its_holes_and_its_ragged_end)
