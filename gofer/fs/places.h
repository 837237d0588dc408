/*
 * Finding and making places in a rootfs that is not yet the root. The image chooses its symlinks,
 * so they are resolved as if `root` were. Each function gives an O_PATH descriptor.
 */
#pragma once

#include <stdint.h>

int resolve_in_root(int root, const char *path, uint64_t flags);
int open_in_root(int root, const char *path);

/* First makes what is missing of the path; `type` is that of its last component. */
int make_path(int root, const char *wanted, uint32_t type);
