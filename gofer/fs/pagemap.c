#include "gofer/fs/pagemap.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "gofer/fs/files.h"

/* A few milliseconds of work. */
enum { PAGES_PER_SEARCH = 1 << 20, ENTRIES_PER_READ = 8192 };

enum { CATEGORY_FILE = 1 << 2, CATEGORY_PRESENT = 1 << 3, CATEGORY_SWAPPED = 1 << 4 };

/* Linux's struct pm_scan_arg and struct page_region. */
struct scan_request {
    uint64_t size, flags;
    uint64_t start, end, reached;
    uint64_t regions, regions_max, pages_max;
    uint64_t inverted, required, any_of, reported;
};

struct scanned_region {
    struct urange range;
    uint64_t categories;
};

#define SCAN_COMMAND _IOWR('f', 16, struct scan_request)

int pagemap_scan(int fd, struct urange within, struct page_runs *found)
{
    struct scanned_region regions[NINEP_OWN_RUNS] = {0};
    struct scan_request request = {
        .size = sizeof(request),
        .start = within.start,
        .end = within.end,
        .regions = (uintptr_t)regions,
        .regions_max = ARRAY_LENGTH(regions),
        .pages_max = PAGES_PER_SEARCH,
        .inverted = CATEGORY_FILE,
        .required = CATEGORY_FILE,
        .any_of = CATEGORY_PRESENT | CATEGORY_SWAPPED,
    };
    found->count = (size_t)TRY(FILE_CALL(SYS_ioctl, fd, SCAN_COMMAND, &request));
    found->reached = request.reached;
    for (size_t index = 0; index < found->count; index++)
        found->runs[index] = regions[index].range;
    return 0;
}

static bool is_own(uint64_t entry)
{
    return entry >> PAGEMAP_SWAPPED_BIT && !(entry >> PAGEMAP_FILE_BIT & 1);
}

/* False if there is no room for it. */
static bool add_page(struct page_runs *found, uint64_t address)
{
    if (!found->count || found->runs[found->count - 1].end != address) {
        if (found->count == ARRAY_LENGTH(found->runs))
            return false;
        found->runs[found->count++].start = address;
    }
    found->runs[found->count - 1].end = address + PAGE_BYTES;
    return true;
}

int pagemap_read(int fd, struct urange within, struct page_runs *found)
{
    uint64_t end = MIN(within.end, within.start + PAGES_PER_SEARCH * PAGE_BYTES);
    found->count = 0;
    for (found->reached = within.start; found->reached < end;) {
        uint64_t entries[ENTRIES_PER_READ];
        size_t count = MIN((end - found->reached) / PAGE_BYTES, ARRAY_LENGTH(entries));
        struct span to = span_make(entries, count * sizeof(entries[0]));
        int64_t offset = (int64_t)(found->reached / PAGE_BYTES * sizeof(entries[0]));
        if (TRY((int)host_read(fd, to, offset, 0)) != (int)to.length)
            return -ESRCH;
        for (size_t index = 0; index < count; index++, found->reached += PAGE_BYTES) {
            if (is_own(entries[index]) && !add_page(found, found->reached))
                return 0;
        }
    }
    return 0;
}
