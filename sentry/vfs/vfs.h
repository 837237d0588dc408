/*
 * The virtual filesystem: what all mounts and files of a sandbox share.
 *
 * A filesystem holds inodes; dentries cache their names; mounts join trees of dentries; a file is
 * an open path. Permissions are checked here, as credentials_current(), and not by filesystems.
 *
 * Lock order: a file's position, a filesystem's rename lock, a directory, its child.
 */
#pragma once

#include "platform/base/tree.h"
#include "sentry/vfs/file.h"

/* Opens the device nodes with one major number and a range of minor ones. */
struct device_driver {
    uint32_t major;
    uint32_t first_minor;
    uint32_t minor_count;
    /* As inode_ops.open. May block. */
    int (*open)(struct device_driver *driver, uint32_t minor, struct file *file);
    struct list_link link;
};

struct vfs {
    /* Opens a FIFO inode, as inode_ops.open; set by whoever implements pipes. May block. */
    int (*open_fifo)(struct inode *inode, struct file *file);

    /* The homes of files without a name. */
    struct mount *pipes;
    struct mount *sockets;
    struct mount *anonymous;
    struct mount *memory; /* owned; NULL until tmpfs first needs it */

    struct gofer *gofer;    /* makes the host files behind tmpfs; borrowed, may be NULL */
    struct tree pipe_users; /* how many pages of pipe each user has */

    /* By its `visit`, so its inodes are described although they have names; or NULL. */
    struct filesystem *being_visited;

    /* The rest is private. */
    struct list drivers;
    struct table originals; /* of twins */
    struct list lock_waits;
    struct list locked_inodes;
    struct list inotify_instances;
    uint32_t last_device;
    uint32_t last_mount_id;
    uint32_t last_cookie;
};

/* For a zeroed `vfs`, which must not move afterwards. Needs no caller. */
int vfs_init(struct vfs *vfs);
void vfs_destroy(struct vfs *vfs);

/* Character devices only. The driver must outlive the VFS, or be taken off with list_remove. */
void vfs_add_driver(struct vfs *vfs, struct device_driver *driver);

/* A file like an eventfd; `name` is "[eventfd]". On failure `ops->release` is not called. */
int file_create_anonymous(struct vfs *vfs, const char *name, const struct file_ops *ops, void *data,
                          uint32_t flags, struct file **file);

/* A plain inode of the caller's for `pipes` or `sockets`, or NULL without memory. */
struct inode *inode_create_pathless(struct mount *mount, uint32_t mode);
bool inode_is_pathless(const struct inode *inode);

/* A file on such an inode, shown as "pipe:[N]" or "socket:[N]". Otherwise as above. */
int file_create_pathless(struct mount *mount, struct inode *inode, const struct file_ops *ops,
                         void *data, uint32_t flags, struct file **file);

/* Opens an inode that is in no directory, unchecked. It is shown as "/NAME (deleted)". */
int file_open_unlinked(struct mount *mount, struct inode *inode, struct bytes name, uint32_t flags,
                       struct file **file);
