/*
 * Address spaces in a checkpoint. The state has the table of mappings, and says where the runs of
 * pages in the space's own part belong. Loading maps those copy-on-write.
 */
#pragma once

#include "abi/wire/ninep.h"
#include "sentry/core/image.h"
#include "sentry/mm/mm.h"

struct gofer;

/* Every page that a process has written within `covered`, and perhaps others. */
struct own_pages {
    struct urange covered;
    size_t count;
    struct urange runs[NINEP_OWN_RUNS]; /* in order */
};

/* NINEP_X_OWN_PAGES. It may cover only the start of `within`. May block. */
typedef int own_pages_finder(struct gofer *gofer, int stub, struct urange within,
                             struct own_pages *found);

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
