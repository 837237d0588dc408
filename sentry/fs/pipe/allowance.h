/* How much capacity each user's pipes have in all, which Linux limits for the unprivileged. */
#pragma once

#include "platform/base/tree.h"
#include "sentry/core/image.h"
#include "sentry/vfs/vfs.h"

/* One pipe's part. Zeroed is none. */
struct allowance {
    struct pipe_user *user;
    size_t bytes;
};

/* Gives a new pipe of the caller's the default capacity, or a small one if that is too much. */
int allowance_claim(struct allowance *allowance, struct vfs *vfs);

/* Gives -EPERM if the caller may not grow it that far. */
int allowance_change(struct allowance *allowance, size_t bytes);

void allowance_return(struct allowance *allowance);

int allowance_visit(struct image *image, struct allowance *allowance, struct vfs *vfs);
