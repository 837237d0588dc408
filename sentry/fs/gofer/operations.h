/* The members of gofer_inode_ops, and what their files share. See sentry/vfs/inode.h. */
#pragma once

#include "sentry/fs/gofer/node.h"

/* names.c */
int gofer_lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                 struct inode **found);
int gofer_create(struct inode *directory, struct bytes name, const struct creation *creation,
                 struct inode **created);
int gofer_create_unnamed(struct inode *directory, const struct creation *creation,
                         struct inode **created);
int gofer_link(struct inode *directory, struct bytes name, struct inode *inode);
int gofer_remove(struct inode *directory, struct bytes name, struct inode *victim);
int gofer_rename(const struct renaming *renaming);

/* attributes.c */
int gofer_refresh(struct inode *inode);
int gofer_change(struct inode *inode, const struct attribute_change *change);
int64_t gofer_get_xattr(struct inode *inode, const char *name, struct span to);
int64_t gofer_list_xattrs(struct inode *inode, struct span to);
int gofer_set_xattr(struct inode *inode, const char *name, struct bytes value, int flags);
int gofer_remove_xattr(struct inode *inode, const char *name);

/* Reads the attributes through a donated descriptor, if that can tell them all. May block. */
bool node_stat_descriptor(struct node *node, struct host_file *descriptor);

/* readers.c. Gives whether the node now has a reader and fresh attributes. May block. */
bool node_open_with_siblings(struct node *node);

/* files.c */
int gofer_open(struct inode *inode, struct file *file);
int gofer_truncate(struct file *file, int64_t size);
void release_opening(struct file *file);
