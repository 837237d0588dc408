/*
 * An image while it is being written. Its files have no names until it is whole, and the image that
 * it replaces lasts until then.
 */
#pragma once

#include "runsc-shim/image/index.h"

struct draft {
    const char *path;
    int folder;
    size_t existing_length; /* the rest of `path` is made for it */
    bool is_committed;
    struct image_index index;
    struct draft_part *parts; /* as many as the index has */
    uint64_t data_bytes, hole_bytes;
    uint64_t data_limit;
};

/* Throws it away unless it was committed. */
void draft_close(struct draft *draft);
#define SCOPED_DRAFT(name) __attribute__((cleanup(draft_close))) struct draft name = {.folder = -1}

/* Makes the folder if need be, and locks it against other drafts. */
int draft_open(struct draft *draft, const char *path);

/* The arguments are hostile. Each write to a part must lie beyond the one before it. */
int draft_write(struct draft *draft, uint32_t part, uint64_t offset, struct bytes data);

/* Completes the index, after the last write. */
void draft_seal(struct draft *draft);

/* Makes a sealed draft the folder's image, on the disk, and removes the one before. */
int draft_commit(struct draft *draft);
