/* Calls that fail part way. What they leave behind varies, but the kernel's account of it is true.
 */
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "syscall-compat/tasks.h"

#define PAGE 4096L
#define HUGE_BYTES (8L << 40) /* refused, unless the host overcommits without limit */
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

static char *map_bytes(long length, int protection)
{
    return MUST(mmap(NULL, length, protection, ANONYMOUS, -1, 0));
}

/* A reservation whose first page is in use. */
static char *map_huge_range(void)
{
    char *start = map_bytes(HUGE_BYTES, PROT_NONE);
    MUST(mprotect(start, PAGE, READ_WRITE));
    *start = 'a';
    return start;
}

static bool is_mapped(char *page)
{
    return msync(page, PAGE, MS_ASYNC) == 0;
}

static void expect_kept_or_gone(char *page)
{
    if (is_mapped(page))
        EXPECT_EQUAL(*page, 'a');
    else
        MUST(mmap(page, PAGE, READ_WRITE, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
}

static void a_refused_fixed_mapping_leaves_the_old_one_or_a_gap(void)
{
    for (int type = MAP_SHARED; type <= MAP_PRIVATE; type++) {
        char *start = map_huge_range();
        if (mmap(start, HUGE_BYTES, READ_WRITE, type | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != start)
            expect_kept_or_gone(start);
    }
}

static void a_refused_move_leaves_its_target_or_a_gap(void)
{
    char *target = map_huge_range();
    char *source = map_bytes(PAGE, READ_WRITE);
    *source = 'b';
    if (mremap(source, PAGE, HUGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target)
        source = target;
    else
        expect_kept_or_gone(target);
    EXPECT_EQUAL(*source, 'b');
}

static bool is_listed_as_writable(char *page)
{
    char line[64];
    (void)snprintf(line, sizeof(line), "\n%lx-", (long)page);
    const char *found = strstr(read_file("/proc/self/maps"), line);
    EXPECT(found);
    return strchr(found, ' ')[2] == 'w';
}

static void a_refused_protection_changes_what_came_first(void)
{
    char *first = map_bytes(HUGE_BYTES, PROT_NONE) + PAGE;
    MUST(mprotect(first, PAGE, PROT_READ));
    if (mprotect(first, HUGE_BYTES - PAGE, READ_WRITE) < 0)
        EXPECT(!is_listed_as_writable(first + PAGE));
    *first = 'a';
    EXPECT(is_listed_as_writable(first));
}

static void the_data_limit_counts_every_part_of_a_protection(void)
{
    const long part = 40L << 20;
    char *start = map_bytes(PAGE + 2 * part, PROT_NONE) + PAGE;
    MUST(mprotect(start, part, PROT_READ));
    MUST(setrlimit(RLIMIT_DATA, &(struct rlimit){60L << 20, 60L << 20}));
    EXPECT_ERROR(mprotect(start, 2 * part, READ_WRITE), ENOMEM);
    EXPECT(is_listed_as_writable(start) && !is_listed_as_writable(start + part));
}

TEST_MAIN(CASE(a_refused_fixed_mapping_leaves_the_old_one_or_a_gap),
          CASE(a_refused_move_leaves_its_target_or_a_gap),
          CASE(a_refused_protection_changes_what_came_first),
          CASE(the_data_limit_counts_every_part_of_a_protection))
