/* What the parts of tmpfs share, with each other and with the overlay that is built on them. */
#pragma once

#include "sentry/fs/tmpfs/contents.h"
#include "sentry/fs/tmpfs/tmpfs.h"

enum { EXECUTE_BITS = S_IXUSR | S_IXGRP | S_IXOTH };

struct tmpfs {
    struct filesystem filesystem;
    struct page_quota quota;
    uint64_t node_count; /* each further link to a node counts as one more */
    uint64_t node_limit;
    struct tree abandoned; /* entries whose directories have gone */
    bool clearing;         /* those are being freed, further up the stack */
    struct inode *present; /* while loading: has the name of the node that comes next; borrowed */
};

/* An entry holds a reference to its node. */
struct directory {
    struct table by_name;
    struct tree by_age;
    uint64_t entries_made;
};

struct node {
    struct inode inode;
    struct list xattrs;
    struct directory directory;
    struct contents contents;
    struct mutex writing;  /* makes a write whole, although it blocks between its pieces */
    char *target;          /* of a symbolic link */
    struct origin *origin; /* the overlay's */
    bool was_mapped_for_writing;
};

static inline struct node *node_of(struct inode *inode)
{
    return CONTAINER_OF(inode, struct node, inode);
}

static inline struct tmpfs *tmpfs_of(struct filesystem *filesystem)
{
    return CONTAINER_OF(filesystem, struct tmpfs, filesystem);
}

/* For zeroed memory. The caller sets a root. */
void tmpfs_init(struct tmpfs *tmpfs, struct vfs *vfs, const struct filesystem_ops *ops,
                const struct tmpfs_options *options);
int tmpfs_usage(struct filesystem *filesystem, struct filesystem_usage *usage);
extern const struct inode_ops tmpfs_node_ops;

/* With one reference and no links. */
int node_create(struct filesystem *filesystem, const struct creation *creation,
                struct inode **created);

int tmpfs_ensure_memory_mount(struct vfs *vfs);

/* Counts a node or a further link, or gives -ENOSPC. */
int tmpfs_count_node(struct tmpfs *tmpfs);

/* directory.c */
extern const struct file_ops tmpfs_directory_ops;
int tmpfs_lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                 struct inode **found);
int tmpfs_create_entry(struct inode *directory, struct bytes name, const struct creation *creation,
                       struct inode **created);
int tmpfs_link(struct inode *directory, struct bytes name, struct inode *inode);
int tmpfs_remove(struct inode *directory, struct bytes name, struct inode *victim);
int tmpfs_rename(const struct renaming *renaming);
void tmpfs_init_directory(struct inode *directory);
void tmpfs_abandon_entries(struct inode *directory);

/* For loading. The first frees the ages up to `count`; the second changes no time. */
void tmpfs_reserve_ages(struct inode *directory, uint64_t count);
int tmpfs_restore_entry(struct inode *directory, struct bytes name, struct inode *inode,
                        uint64_t age);

/* These give a borrowed inode, or NULL. `*age` starts at zero. */
struct inode *tmpfs_entry(struct inode *directory, struct bytes name);
struct inode *tmpfs_next_entry(struct inode *directory, uint64_t *age, struct bytes *name);

/* regular.c */
extern const struct file_ops tmpfs_regular_ops;
int tmpfs_resize(struct node *node, int64_t size);

/* Copies the size of the contents into the attributes. */
void tmpfs_publish_size(struct node *node);

/* xattr.c */
int64_t tmpfs_get_xattr(struct inode *inode, const char *name, struct span to);
int64_t tmpfs_list_xattrs(struct inode *inode, struct span to);
int tmpfs_set_xattr(struct inode *inode, const char *name, struct bytes value, int flags);
int tmpfs_remove_xattr(struct inode *inode, const char *name);
void tmpfs_free_xattrs(struct node *node);

/* Nothing is ever out of date on a disk. */
int tmpfs_sync(struct file *file, bool data_only);
