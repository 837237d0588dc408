/* The table of mappings on the fake platform, against a model with an entry for each page. */
#include <stdlib.h>
#include <sys/mman.h>

#include "platform/fake/fake.h"
#include "sentry/mm/mm.h"
#include "sentry/mm/site.h"
#include "tests/unit/unit.h"

enum { BASE = 0x10000, PAGES = 48, ROUNDS = 3000, UNMAPPED = -1 };

struct trial {
    struct mm *mm;
    struct context *context;
    int model[PAGES]; /* each page's protection */
    unsigned seed;
};

static uaddr address_of(size_t page)
{
    return uaddr_make(BASE + page * PAGE_BYTES);
}

static size_t pick(struct trial *trial, size_t bound)
{
    return (size_t)rand_r(&trial->seed) % bound;
}

static void set_pages(struct trial *trial, size_t first, size_t count, int protection)
{
    for (size_t page = first; page < first + count; page++)
        trial->model[page] = protection;
}

/* Without an address, a mapping goes to the highest gap that holds it. */
static void map_anywhere(struct trial *trial, size_t count, int protection)
{
    size_t first = PAGES;
    size_t run = 0;
    while (first > 0 && run < count)
        run = trial->model[--first] == UNMAPPED ? run + 1 : 0;
    if (run < count)
        return;
    struct map_request request = {
        .length = count * PAGE_BYTES, .protection = protection, .flags = MAP_PRIVATE};
    ck_assert_uint_eq(mm_map(trial->mm, trial->context, &request), address_of(first).va);
    set_pages(trial, first, count, protection);
}

static void change_at_random(struct trial *trial)
{
    static const int protections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
    int protection = protections[pick(trial, ARRAY_LENGTH(protections))];
    size_t first = pick(trial, PAGES);
    size_t count = 1 + pick(trial, MIN(PAGES - first, (size_t)8));
    struct map_request request = {address_of(first), count * PAGE_BYTES, protection,
                                  .flags = MAP_PRIVATE | MAP_FIXED};
    size_t mapped = 0;
    switch (pick(trial, 5)) {
    case 0:
        ck_assert_uint_eq(mm_map(trial->mm, trial->context, &request), request.address.va);
        set_pages(trial, first, count, protection);
        break;
    case 1:
        map_anywhere(trial, count, protection);
        break;
    case 2:
        while (mapped < count && trial->model[first + mapped] != UNMAPPED)
            mapped++;
        ck_assert_int_eq(mm_protect(trial->mm, trial->context, request.address, request.length,
                                    (uint64_t)protection) == 0,
                         mapped == count);
        set_pages(trial, first, mapped, protection);
        break;
    default:
        ck_assert_int_eq(mm_unmap(trial->mm, trial->context, request.address, request.length), 0);
        set_pages(trial, first, count, UNMAPPED);
    }
}

/* The table and the platform must both match, and equal neighbours must have merged. */
static bool agrees_with_model(struct trial *trial)
{
    uint64_t total = 0;
    for (size_t page = 0; page < PAGES; page++) {
        int expected = trial->model[page];
        uaddr address = address_of(page);
        struct mapping_view view;
        bool found =
            mm_next_mapping(trial->mm, address.va, &view) && view.range.start <= address.va;
        bool starts = page == 0 || trial->model[page - 1] != expected;
        bool writable = mm_write(trial->mm, address, bytes_make("x", 1)) == 1;
        if ((found ? view.protection : UNMAPPED) != expected ||
            (found && starts != (view.range.start == address.va)) ||
            writable != (expected == (PROT_READ | PROT_WRITE)))
            return false;
        total += found ? PAGE_BYTES : 0;
    }
    return mm_usage(trial->mm).total == total;
}

static void compare_with_model(void)
{
    struct platform *platform = fake_platform_create(NULL, NULL);
    struct trial trial = {.seed = 1};
    ck_assert_int_eq(mm_create(platform, false, &trial.mm, &trial.context), 0);
    mm_layout(trial.mm)->mapping_top = address_of(PAGES).va;
    set_pages(&trial, 0, PAGES, UNMAPPED);
    for (int round = 0; round < ROUNDS; round++) {
        change_at_random(&trial);
        ck_assert_msg(agrees_with_model(&trial), "they differ in round %d", round);
    }
    context_release(trial.context);
    mm_put(trial.mm);
    fake_platform_destroy(platform);
}

START_TEST(random_changes_match_a_model)
{
    run_in_fiber(compare_with_model);
}
END_TEST

#define LEAD "\x90\x90\x90\x90\x90\x90\x90\x90"
#define RECOGNIZE(literal, resume, number, site) \
    site_recognize(bytes_make(literal, sizeof(literal) - 1), BASE, BASE + (resume), number, site)

START_TEST(only_safe_sites_are_patched)
{
    struct site site;
    ck_assert(RECOGNIZE(LEAD "\xb8\x27\0\0\0\x0f\x05\xc3", 15, 0x27, &site));
    ck_assert_uint_eq(site.start, BASE + 8);
    ck_assert(!RECOGNIZE(LEAD "\xb8\x27\0\0\0\x0f\x05\xc3", 15, 0x28, &site));
    ck_assert(!RECOGNIZE(LEAD "\x41\xb8\x27\0\0\0\x0f\x05\xc3", 16, 0x27, &site));
    ck_assert(!RECOGNIZE(LEAD "\xc7\x45\xb8\0\0\0\0\x0f\x05\xc3", 17, 0, &site));

    ck_assert(RECOGNIZE(LEAD "\x0f\x05\xc3\x0f\x1f\x44\0\0", 10, 0, &site));
    ck_assert_uint_eq(site.start, BASE + 8);
    ck_assert_uint_eq(site.jump, BASE + 11);
    ck_assert(!RECOGNIZE(LEAD "\x0f\x05\x90\x0f\x1f\x44\0\0", 10, 0, &site));
    /* The c3 here ends `mov %eax, %ebx`, and the padding after it is run. */
    ck_assert(!RECOGNIZE(LEAD "\x0f\x05\x89\xc3\x66\x2e\x0f\x1f\x84\0\0\0\0\0", 10, 0, &site));
}
END_TEST

UNIT_MAIN("mappings", random_changes_match_a_model, only_safe_sites_are_patched)
