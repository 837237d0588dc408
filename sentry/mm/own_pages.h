/* Finding the pages of a private mapping that a process has written, which only the host knows. */
#pragma once

#include "abi/wire/ninep.h"
#include "sentry/mm/mm.h"

struct gofer;

/* Reading untouched memory takes about a second and 2 MiB of the host's tables for a gibibyte. */
#define GUESSED_BYTES_MAX (UINT64_C(64) << 30)

/* Every page that a process has written within `covered`, and perhaps others. */
struct own_pages {
    struct urange covered;
    size_t count;
    struct urange runs[NINEP_OWN_RUNS]; /* in order */
};

/* NINEP_X_OWN_PAGES. It may cover only the start of `within`. May block. */
typedef int own_pages_finder(struct gofer *gofer, int stub, struct urange within,
                             struct own_pages *found);

/* Set the first three, and zero the rest. */
struct page_search {
    struct mm *mm;
    own_pages_finder *find; /* may be NULL */
    struct gofer *gofer;

    struct own_pages own;
    bool is_guessing; /* the host would not say, so any page may have been written */
    uint64_t guessed_bytes;
};

/*
 * The first run that may have been written in `rest`, which lies within one mapping. It can be
 * empty; either way, the search goes on from its end. May block.
 */
struct urange page_search_next(struct page_search *search, struct urange rest);
