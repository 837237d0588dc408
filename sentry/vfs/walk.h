/* Turning the text of a path into what it names. */
#pragma once

#include "sentry/vfs/mount.h"

/* Everything in it is borrowed. */
struct pathname {
    struct fs_context *context;
    struct path start; /* of a relative name; empty for the working directory */
    const char *text;
    uint32_t resolve; /* openat2's RESOLVE_ bits */
};

static inline struct pathname pathname_make(struct fs_context *context, const char *text)
{
    return (struct pathname){.context = context, .text = text};
}

enum {
    WALK_FOLLOW = 1 << 0,    /* a symbolic link at the end too */
    WALK_DIRECTORY = 1 << 1, /* or -ENOTDIR */
    WALK_EMPTY = 1 << 2,     /* "" names the start */
};

/* The result has fresh attributes. May block. */
int path_resolve(const struct pathname *name, uint32_t flags, struct path *path);

/* Brings the attributes up to date without a walk, as fstat needs. May block. */
int path_refresh(const struct path *path);
