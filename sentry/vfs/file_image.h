/* Open files in a checkpoint. The VFS visits what every file has, and its kind does the rest. */
#pragma once

#include "sentry/core/image.h"
#include "sentry/vfs/file.h"

struct file_kind {
    const char *name; /* stands in images, so it never changes */
    /* Saves `*file`; or opens it, with these O_ flags. It is put later, even after a failure. */
    int (*describe)(struct image *image, uint32_t flags, struct file **file);
};

/* As image_object. A file without a kind is refused by its name. */
int file_visit(struct image *image, struct file **file);
