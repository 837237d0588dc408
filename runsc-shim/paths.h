/* Paths as text. They have no "." or "..", and no slash twice or at the end. */
#pragma once

#include <limits.h>

#include "platform/base/bytes.h"

struct path_text {
    char text[PATH_MAX];
};

/* Whether `path` is `folder` or lies below it. */
static inline bool path_is_within(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/');
}

static inline const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? &slash[1] : path;
}

/* That of a relative path with one name is empty. */
static inline struct path_text path_parent(const char *path)
{
    struct path_text parent;
    size_t length = (size_t)(path_last_name(path) - path);
    span_copy_string(SPAN_OF(parent.text), bytes_make(path, length > 1 ? length - 1 : length));
    return parent;
}
