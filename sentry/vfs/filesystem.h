/* Filesystems, and their control over the cache of names. A filesystem's own type embeds one. */
#pragma once

#include "platform/base/table.h"
#include "sentry/vfs/inode.h"

struct dentry;
struct image;
struct vfs;

struct filesystem_usage {
    uint64_t block_size; /* preset to a page */
    uint64_t blocks, free_blocks, available_blocks;
    uint64_t inodes, free_inodes;
};

struct filesystem_ops {
    const char *name; /* the type in /proc/mounts */
    uint64_t magic;   /* the type in statfs */
    bool uncached;    /* every walk looks names up afresh, as /proc needs */

    /* All are optional, and all but `release` may block. */

    /* Runs once as a walk enters the filesystem: the moment to invalidate what has changed. */
    void (*synchronize)(struct filesystem *filesystem);
    /* Whether a cached name (a miss if `inode` is NULL) still holds. Never blocks. */
    bool (*trusts)(struct inode *directory, struct inode *inode);
    int (*usage)(struct filesystem *filesystem, struct filesystem_usage *usage);
    int (*sync)(struct filesystem *filesystem);
    /* Both or neither: whether a checkpoint must hold its files, and their saving or loading. */
    bool (*has_state)(struct filesystem *filesystem);
    int (*visit)(struct image *image, struct filesystem *filesystem);
    /* Frees it, once no mount and no inode is left. Without it, heap_free does. */
    void (*release)(struct filesystem *filesystem);
};

struct filesystem {
    const struct filesystem_ops *ops;
    struct vfs *vfs;
    uint32_t device;
    size_t unused_limit; /* how many unused names stay cached; may be changed */

    /* The rest is the VFS's own. */
    struct refcount users;      /* mounts, and whoever made it */
    struct refcount references; /* inodes, and one for all users */
    struct dentry *root;
    struct table names;
    struct list unused;
    uint64_t generation;
    uint64_t last_number;
    struct mutex rename_lock;
    bool is_loaded; /* by `visit` */
};

/* For zeroed memory. The caller is the one user: it sets a root, mounts it, and puts it. */
void filesystem_init(struct filesystem *filesystem, struct vfs *vfs,
                     const struct filesystem_ops *ops);

/* Takes a reference of its own. The root need not be a directory. */
int filesystem_set_root(struct filesystem *filesystem, struct inode *root);

struct filesystem *filesystem_take(struct filesystem *filesystem);
void filesystem_put(struct filesystem *filesystem);
DEFINE_OWNED(filesystem, filesystem_put);

/* For a filesystem with no numbering of its own; the first is 1. */
static inline uint64_t filesystem_next_number(struct filesystem *filesystem)
{
    return ++filesystem->last_number;
}

/*
 * After these, the names are looked up again before use. One that still gives the same inode keeps
 * its mounts and all that is cached below it. They never block, and may release inodes.
 */
void invalidate_name(struct inode *directory, struct bytes name);
void invalidate_directory(struct inode *directory);
void invalidate_filesystem(struct filesystem *filesystem);

/* What the cache has for the name, trusted or not: borrowed, or NULL. */
struct inode *cached_name_inode(struct inode *directory, struct bytes name);

/* Forgets up to `count` of the names unused for longest, and gives how many. Never blocks. */
size_t filesystem_shrink(struct filesystem *filesystem, size_t count);

/* The same for the oldest alone, unless it is watched: then it becomes the newest. */
bool filesystem_shed_name(struct filesystem *filesystem);

/* Caches what a listing found, to save the lookup. Only for file_ops.list, on its own file. */
void cache_listed_name(struct file *directory, struct bytes name, struct inode *inode);
