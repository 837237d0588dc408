/*
 * Address spaces in a checkpoint. The state has the table of mappings, and says where the runs of
 * pages in the space's own part belong. Loading maps those copy-on-write.
 */
#pragma once

#include "sentry/core/image.h"
#include "sentry/mm/own_pages.h"

/* What the container gives its address spaces. */
struct mm_setting {
    struct platform *platform;
    bool patch_calls;
    own_pages_finder *find_own_pages; /* without it, all that was ever writable is read */
    struct gofer *gofer;
};

/*
 * For each thread of a space. Saving borrows its context, which is stopped and flushed. Loading
 * gives a reference and a new thread, or NULL for both; release no thread before the last visit.
 */
int mm_visit(struct image *image, const struct mm_setting *setting, struct mm **mm,
             struct context **context);
