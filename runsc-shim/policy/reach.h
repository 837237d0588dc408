/* Whether a guest can get at a file of the host's that the command relies on. */
#pragma once

#include "runsc-shim/config/config.h"

/* Fails if the path leads through the rootfs or a writable bind mount. `what` names the file. */
int host_file_check(const struct config *config, const char *what, const char *path);

/* Fails also if the guest could only read it. */
int host_secret_check(const struct config *config, const char *what, const char *path);

/* A relative path is taken from the working directory. */
int path_make_absolute(struct span absolute, const char *path);
