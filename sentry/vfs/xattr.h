/* Extended attributes, with the rules of their namespaces. All may block. */
#pragma once

#include "sentry/vfs/path.h"

enum { LINUX_XATTR_NAME_MAX = 255, LINUX_XATTR_SIZE_MAX = 65536 };

#define XATTR_CAPABILITIES "security.capability"

/* Both give the length. `to` must hold LINUX_XATTR_SIZE_MAX bytes. */
int64_t xattr_get(const struct path *path, const char *name, struct span to);
int64_t xattr_list(const struct path *path, struct span to);

int xattr_set(const struct path *path, const char *name, struct bytes value, int flags);
int xattr_remove(const struct path *path, const char *name);
