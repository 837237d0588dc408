/* A walk in progress, for the parts of the VFS that treat the last component themselves. */
#pragma once

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/walk.h"

enum component_kind {
    COMPONENT_NONE, /* the path was "/", or ended in a magic link */
    COMPONENT_DOT,
    COMPONENT_DOT_DOT,
    COMPONENT_NAME,
};

struct walk {
    struct path at;
    enum component_kind kind; /* of the component that comes next */
    struct bytes name;
    bool wants_directory; /* a slash followed the last one */

    /* The rest is private. */
    struct path root;
    struct bytes rest;
    char *spliced; /* holds `name` and `rest` once a link has been followed */
    uint32_t resolve;
    unsigned links;
    const struct filesystem *synchronized;
};

void walk_end(struct walk *walk);
#define SCOPED_WALK(name) __attribute__((cleanup(walk_end))) struct walk name = {0}

/* All of these may block. */

/* Walks to the directory that holds the last component, and checks that it may be searched. */
int walk_to_parent(struct walk *walk, const struct pathname *name);

/* Before a change: brings the names up to date, and the attributes too if they forbid it. */
int walk_prepare_change(struct walk *walk);

enum { WALK_ARRIVED, WALK_AGAIN };

/*
 * Steps onto the last component. WALK_AGAIN means that a link was followed, and the walk is now in
 * the directory of a new last component.
 */
int walk_last(struct walk *walk, bool follow, uint32_t open_flags);

/* The same for a last component that has been looked up. */
int walk_last_onto(struct walk *walk, struct dentry *child, bool follow);

/* After WALK_ARRIVED: heeds a trailing slash, and brings the attributes up to date. */
int walk_finish(struct walk *walk);
