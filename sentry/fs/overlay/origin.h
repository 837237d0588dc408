/*
 * What the parts of the overlay share.
 *
 * A node with an origin only mirrors the lower file, and goes when no name is cached for it, until
 * it is kept. From then on it is an entry of its parent, which is kept too, and its attributes are
 * its own. Its bytes and extended attributes are each copied when they first change.
 *
 * A folder shows its own entries, and those of its origin that have no whiteout. So one that a
 * guest made is opaque, and one that is renamed takes its origin along.
 */
#pragma once

#include "sentry/fs/overlay/overlay.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/dentry.h"

struct overlay {
    struct tmpfs tmpfs;
    struct mount *lower;
    struct table origins; /* by lower inode: those that a lower name can lead to */
    struct list linked;   /* kept files that have other lower names; each holds a reference */
    struct text baseline; /* after a restore: see baseline.h */
};

struct origin {
    struct node *node;
    struct dentry *lower; /* may be replaced at any block, by another name of the same inode */
    struct table_link identity_link;
    struct list_link linked_link;
    bool has_identity;
    bool kept, has_contents, has_xattrs;
    bool altered; /* a guest has set its attributes */

    /* Of a folder. */
    struct table whiteouts_by_name;
    struct list whiteouts;
    uint64_t version; /* the lower folder's, as of the names that are cached */
};

/* A lower name that no longer shows. The folder may have an entry of its own in its place. */
struct whiteout {
    struct table_link name_link;
    struct list_link link;
    size_t length;
    uint8_t name[];
};

static inline struct overlay *overlay_of(struct filesystem *filesystem)
{
    return CONTAINER_OF(tmpfs_of(filesystem), struct overlay, tmpfs);
}

/* NULL for a node that a guest made. */
static inline struct origin *origin_of(struct inode *inode)
{
    return node_of(inode)->origin;
}

/* Whether its bytes are the lower file's. */
static inline bool reads_through(struct inode *inode)
{
    return origin_of(inode) && !origin_of(inode)->has_contents;
}

/* overlay.c */
extern const struct inode_ops overlay_node_ops;

/* Finds or makes the node for a lower name, with a reference. */
int origin_obtain(struct overlay *overlay, struct dentry *lower, struct inode **inode);
void origin_forget_identity(struct origin *origin);

/* Always makes one. With `has_other_names`, the lower inode's names lead to it from now on. */
int origin_create_kept(struct overlay *overlay, struct dentry *lower, bool has_other_names,
                       struct inode **inode);

/* These two may block. A miss is -ENOENT. */
int lower_lookup(struct dentry *directory, struct bytes name, uint32_t open_flags,
                 struct dentry **found);
int lower_open(struct overlay *overlay, struct dentry *lower, struct file **file);

/* keep.c. Only the copies may block, and they keep the node first. */
bool has_whiteout(struct inode *directory, struct bytes name);
int add_whiteout(struct inode *directory, struct bytes name);
void free_whiteouts(struct origin *origin);
int keep_node(struct inode *inode);

/* Makes a name of a kept folder one of its own entries. */
int keep_name(struct inode *directory, struct bytes name, struct inode *inode);

/* Call it after the node has lost a name. */
void release_if_unlinked(struct inode *inode);

/* Copies no more than `most` bytes. */
int copy_contents_up(struct inode *inode, int64_t most);
int copy_xattrs_up(struct inode *inode);

/* directory.c */
int overlay_lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                   struct inode **found);
int overlay_create_entry(struct inode *directory, struct bytes name,
                         const struct creation *creation, struct inode **created);
int overlay_link(struct inode *directory, struct bytes name, struct inode *inode);
int overlay_remove(struct inode *directory, struct bytes name, struct inode *victim);
int overlay_rename(const struct renaming *renaming);

/* listing.c. A text holds the entries of a listing, which read_listed gives one by one. */
struct listed {
    uint64_t number;
    uint32_t mode;
    struct bytes name;
};

extern const struct file_ops overlay_directory_ops;
bool read_listed(struct reader *entries, struct listed *entry);

/* These append to `entries`. The last two may block. */
void list_own(struct inode *directory, struct text *entries);
int list_lower(struct overlay *overlay, struct dentry *lower, struct text *entries);
int list_merged(struct inode *directory, struct text *entries);

/* regular.c */
extern const struct file_ops overlay_regular_ops;

/* access_image.c. Fails the image unless its sole user, if any, has that access to the origin. */
int origin_check_access(struct image *image, struct inode *inode, uint32_t access);

/* Checks each access that a loaded node gives, once the tree is whole. */
int origin_defer_check(struct image *image, struct inode *inode);

/* node_image.c */
int overlay_visit(struct image *image, struct filesystem *filesystem);
