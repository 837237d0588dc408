/*
 * tmpfs in a checkpoint, and the parts of that which the overlay shares.
 *
 * The restoring command has already put things in the filesystem. The image's tree replaces them,
 * except for devices and whatever a mount needs: such a node stays, and is filled from the image's
 * node of that name if there is one.
 */
#pragma once

#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/inode_image.h"

/* A filesystem_ops.visit. */
int tmpfs_visit(struct image *image, struct filesystem *filesystem);

/* The same, but it takes nothing away first. */
int tmpfs_visit_tree(struct image *image, struct filesystem *filesystem);

/* Which filesystem the node is on; borrowed. `inode` is NULL when loading. */
int tmpfs_visit_home(struct image *image, struct inode *inode, struct filesystem **home);

/* The rest of a node's description, after its home. */
int tmpfs_describe_node(struct image *image, struct filesystem *home, struct inode **inode);

/* The end of that, for a node that exists. */
int tmpfs_visit_body(struct image *image, struct inode *inode, bool with_contents);

/* As image_check, and names the mount. */
int tmpfs_check(struct image *image, struct filesystem *home, int result);

/* xattr.c */
int tmpfs_visit_xattrs(struct image *image, struct inode *inode);
