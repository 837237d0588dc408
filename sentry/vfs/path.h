/* Paths: a name in a mount. */
#pragma once

#include "platform/base/text.h"
#include "sentry/vfs/filesystem.h"

enum { DENTRY_INLINE_NAME = 40 };

/* A cached name. Outside the VFS it is read-only, and all but `inode` can change at any block. */
struct dentry {
    struct inode *inode;   /* NULL for a miss, which no path holds */
    struct dentry *parent; /* NULL for a root or a pathless file */
    struct bytes name;

    uint64_t users; /* at zero it waits on the filesystem's unused list */
    struct filesystem *filesystem;
    uint64_t generation; /* the filesystem's, while it can be trusted */
    bool hashed;         /* false once deleted */
    bool pinned;         /* a mount needs it, so it is never looked up again */
    bool was_moved;      /* by a rename, with whatever is mounted below it */
    struct table_link table_link;
    struct list_link unused_link, sibling_link, inode_link;
    struct list children;
    struct list mounts; /* that cover it */
    char *long_name;
    char short_name[DENTRY_INLINE_NAME];
};

/* Both are referenced, or both are NULL. */
struct path {
    struct mount *mount;
    struct dentry *dentry;
};

/* Gives a copy with references of its own. */
struct path path_take(const struct path *path);

/* Leaves it empty, and accepts an empty one. Never blocks. */
void path_put(struct path *path);
#define SCOPED_PATH(name) __attribute__((cleanup(path_put))) struct path name = {0}

/* Makes `path` a copy of `value`, which it may be keeping alive. */
void path_replace(struct path *path, const struct path *value);

static inline struct inode *path_inode(const struct path *path)
{
    return path->dentry->inode;
}

static inline bool path_equal(const struct path *left, const struct path *right)
{
    return left->mount == right->mount && left->dentry == right->dentry;
}

/* In all of these a NULL `root` is the true root. */

/* Steps from the root of a mount to what it covers. Gives whether a parent lies above that. */
bool path_leave_mounts(struct path *borrowed, const struct path *root);
bool path_is_under(const struct path *path, const struct path *root);

/* Appends "/a/b", and nothing about deletion. */
void path_append_names(const struct path *path, const struct path *root, struct text *text);

/*
 * Appends the path as /proc shows it to someone whose root is `root`, with
 * " (deleted)" if it is. Gives whether it lies under `root`.
 */
bool path_describe(const struct path *path, const struct path *root, struct text *text);

/* As inode_permission, and -EROFS for writing on a read-only mount. */
int path_permission(const struct path *path, uint32_t access);

/* -EROFS on a read-only mount. */
int path_check_writable(const struct path *path);
