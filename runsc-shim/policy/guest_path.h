/* Reading a container's files from the host. An image is not trusted, and nor is what a guest left.
 */
#pragma once

#include "runsc-shim/config/config.h"

/* Borrows from the config and the path. */
struct guest_path {
    const char *base; /* the rootfs or a bind mount's source; NULL if the file is not the host's */
    const char *rest; /* below it; may be empty */
};

struct guest_path guest_path_find(const struct config *config, const char *path);

/* Symlinks stay below the base, and only a regular file is opened. Gives whether it has content. */
bool guest_path_read(const struct guest_path *path, struct text *content);
