/* Reporting changes to inotify watches. Masks are IN_ bits. Nothing here blocks. */
#pragma once

#include <sys/inotify.h>

#include "sentry/vfs/path.h"

/* To the watches of the inode and of its directory. The VFS reports all that goes through it. */
void notify_dentry(const struct dentry *dentry, uint32_t mask);

/* To the watches of one inode: about the entry `name`, or about itself if that is empty. */
void notify_inode(struct inode *inode, struct bytes name, uint32_t mask, uint32_t cookie);

/* The same for a change that the host made. IN_Q_OVERFLOW says that some were missed. */
void notify_outside_change(struct inode *inode, struct bytes name, uint32_t mask, uint32_t cookie);

static inline bool inode_is_watched(const struct inode *inode)
{
    return !list_is_empty(&inode->watches) || !list_is_empty(&inode->dnotifies);
}
