/* Getting an overlay's changes out of a sandbox: now, or as it ends. */
#pragma once

#include "runsc-shim/container.h"
#include "runsc-shim/review/changes.h"

/* Those of the overlay that is mounted at `point`. */
int review_fetch(const struct container *container, const char *point, bool with_contents,
                 struct mapping *changes);

struct review {
    int scratch; /* which the Sentry fills as it ends */
    const char *directory;
    struct timespec started;
};

/* Call it before the guest runs. */
int review_begin(struct review *review, const struct container *container, const char *directory);

/* Once the Sentry is gone: checks what it wrote, saves that, and tells the user. */
int review_save(const struct review *review, const char *id);

void review_end(struct review *review);
#define SCOPED_REVIEW(name) \
    __attribute__((cleanup(review_end))) struct review name = {.scratch = -1}
