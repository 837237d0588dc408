/* A whole container in an image: the order in which the kernel's parts are visited. */
#pragma once

#include "sentry/core/image.h"

/* Every kind of open file that an image can hold, up to a NULL. */
extern const struct file_kind *const checkpoint_file_kinds[];
extern const struct inode_kind *const checkpoint_inode_kinds[];

/*
 * Saves or loads all of `image->kernel`, none of whose tasks may run, and finishes the image, which
 * the caller then closes. Gives the first failure, or zero. May block.
 */
int checkpoint_visit(struct image *image);
