/* tmpfs: a filesystem in memory, and the files without a name that are made of the same stuff. */
#pragma once

#include "sentry/vfs/vfs.h"

struct tmpfs_options {
    uint32_t mode; /* of the root, as are the next two */
    uint32_t user;
    uint32_t group;
    uint64_t size;   /* in bytes; zero for no limit but the budget */
    uint64_t inodes; /* zero likewise */
};

/* Linux's defaults on a machine with this many bytes of memory. */
struct tmpfs_options tmpfs_default_options(uint64_t memory);

/*
 * Applies one mount option: mode=, uid=, gid=, size= (with k, m, g, t or % of `memory`), nr_blocks=
 * or nr_inodes=. Gives -EINVAL for any other, and for a bad value.
 */
int tmpfs_parse_option(struct tmpfs_options *options, const char *option, uint64_t memory);

/* Its contents are charged to the current budget. The caller mounts it and puts it. */
int tmpfs_create(struct vfs *vfs, const struct tmpfs_options *options,
                 struct filesystem **filesystem);

/* The caller's file of `size` zeros, open for reading and writing, shown as "/NAME (deleted)". */
int tmpfs_create_file(struct vfs *vfs, const char *name, uint64_t size, struct file **file);

/* The same, empty, with these F_SEAL_ bits. F_SEAL_EXEC also takes the execute bits away. */
int tmpfs_create_memfd(struct vfs *vfs, const char *name, uint32_t seals, struct file **file);

/* The inode of such a file. */
int tmpfs_create_inode(struct vfs *vfs, const struct creation *creation, struct inode **inode);

extern const struct inode_kind tmpfs_node_kind;
