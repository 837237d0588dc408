/* Finding a process's own pages, those in memory or swap that no file holds, from its pagemap. */
#pragma once

#include <stddef.h>

#include "abi/linux/address.h"
#include "abi/wire/ninep.h"

enum { PAGEMAP_FILE_BIT = 61, PAGEMAP_SWAPPED_BIT = 62, PAGEMAP_PRESENT_BIT = 63 };

struct page_runs {
    uint64_t reached; /* a search ends early when it has found or done enough */
    size_t count;
    struct urange runs[NINEP_OWN_RUNS];
};

/* From Linux 6.7 on. It skips at once what has never been touched. */
int pagemap_scan(int fd, struct urange within, struct page_runs *found);

int pagemap_read(int fd, struct urange within, struct page_runs *found);
