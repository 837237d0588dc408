/* An image in its folder, opened for a restore. It is hostile input. */
#pragma once

#include <sys/types.h>

#include "runsc-shim/image/index.h"

struct stored_image {
    const char *path;
    struct image_index index;
    uid_t owner; /* of the index */
    int *fds;    /* read-only, by part; -1 for an empty one */
};

void stored_image_close(struct stored_image *image);
#define SCOPED_STORED_IMAGE(name) \
    __attribute__((cleanup(stored_image_close))) struct stored_image name = {0}

/* Only the index of the image in an open folder. It is left empty if there is none. */
void stored_image_peek(struct stored_image *image, int folder);

/* Checks the index, the state and every length, and with `verifies_pages` all the rest. */
int stored_image_open(struct stored_image *image, const char *path, bool verifies_pages);
