/* Both ways of finding a process's own pages, on this process. */
#include "gofer/fs/pagemap.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "platform/host/io.h"
#include "tests/unit/unit.h"

enum { PAGES = 3 << 19, WRITTEN = 600, SPACING = 2500 };

typedef int searcher(int fd, struct urange within, struct page_runs *found);

/* In a private mapping of a file, one page is written and the next is read, and so on. */
static void finds_what_was_written(searcher *search)
{
    int file = host_memory_file("mapped", PAGES * PAGE_BYTES);
    volatile char *memory = mmap(NULL, PAGES * PAGE_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_NORESERVE, file, 0);
    ck_assert(memory != MAP_FAILED);
    for (size_t index = 0; index < WRITTEN; index++)
        memory[index * SPACING * PAGE_BYTES] = memory[(index * SPACING + 1) * PAGE_BYTES];
    int fd = open("/proc/self/pagemap", O_RDONLY);
    struct urange rest = {(uintptr_t)memory, (uintptr_t)memory + PAGES * PAGE_BYTES};
    size_t seen = 0;
    for (struct page_runs found; rest.start < rest.end; rest.start = found.reached) {
        int result = search(fd, rest, &found);
        if (result == -ENOTTY && search == pagemap_scan) /* before Linux 6.7 */
            return;
        ck_assert(result == 0 && found.reached > rest.start && found.reached <= rest.end);
        for (size_t index = 0; index < found.count; index++, seen++) {
            ck_assert_uint_eq(found.runs[index].start,
                              (uintptr_t)&memory[seen * SPACING * PAGE_BYTES]);
            ck_assert_uint_eq(urange_length(found.runs[index]), PAGE_BYTES);
        }
    }
    ck_assert_uint_eq(seen, WRITTEN);
}

START_TEST(by_scanning)
{
    finds_what_was_written(pagemap_scan);
}
END_TEST

START_TEST(by_reading)
{
    finds_what_was_written(pagemap_read);
}
END_TEST

UNIT_MAIN("pagemap", by_scanning, by_reading)
