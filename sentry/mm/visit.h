/* What the files that save and load an address space share. Everything here may block. */
#pragma once

#include "sentry/mm/internal.h"
#include "sentry/mm/mm_image.h"

struct visit {
    struct image *image;
    const struct mm_setting *setting;
    struct mm *mm;
    struct context *context;
    uint32_t part;

    /* When loading: changes that wait to be made in one exchange. */
    struct memory_change changes[MEMORY_CHANGES_MAX];
    size_t change_count;
};

/* backing_image.c. The second is image_check, naming the file if there is one. */
int backing_visit(struct image *image, struct backing **object);
int backing_check(struct image *image, const struct backing *backing, int result);

/*
 * save_pages.c and load_pages.c. A run is pages of one mapping that follow each other in the part.
 * The state has each one's length and its distance from the run before, in pages, and then a zero.
 */
int pages_save(struct visit *visit);
int pages_load(struct visit *visit);

int visit_change(struct visit *visit, struct memory_change change);
int visit_flush(struct visit *visit);
