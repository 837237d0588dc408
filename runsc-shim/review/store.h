/*
 * The reviews that wait for apply or discard: a file each, named by its id.
 *
 *   review = the 16 bytes "runsc-c review\n\0", u32 version, string (the working directory),
 *            time (when the sandbox started), changes, u64 XXH3 of all before it
 *
 * abi/wire/changes.h has the rest of the notation.
 */
#pragma once

#include "runsc-shim/paths.h"
#include "runsc-shim/review/changes.h"

struct saved_review {
    char id[NAME_MAX + 1];
    const char *directory;
    struct timespec started;
    struct change_set set;
    struct mapping file;
};

/* Empty if the caller has neither XDG_STATE_HOME nor HOME. */
struct path_text store_folder(void);

/* Gives a new file there that has no name. */
int store_open_scratch(void);

/* A reader finds all of it or nothing. */
int store_save(const char *id, const char *directory, struct timespec started,
               struct bytes changes);

bool store_has(const char *id);

/* A NULL `id` means the working directory's latest. These two give the id in `review`. */
int store_find(struct saved_review *review, const char *id);
int store_load(struct saved_review *review, const char *id);
int store_remove(const char *id);

/* The part of store_load that reads the file's bytes, which it borrows. */
int saved_review_parse(struct saved_review *review, struct bytes file);

/* Call it even after a failure. */
void saved_review_free(struct saved_review *review);
#define SCOPED_SAVED_REVIEW(name) \
    __attribute__((cleanup(saved_review_free))) struct saved_review name = {0}
