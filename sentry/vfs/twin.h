/*
 * Twins: the inodes that one file of the host's has when several mounts show it, as a pod's volumes
 * do. Whatever only the Sentry knows of the file, such as a FIFO's pipe, is kept on one of them.
 */
#pragma once

#include "sentry/vfs/inode.h"

/* The twin that stands for them all, which lasts as long as `inode`. Never blocks. */
struct inode *inode_original(struct inode *inode);

/* The inode is no longer the host's file of that number, and gains no more twins. */
void twin_forget_host(struct inode *inode);

/* For inode_ops.release, if the inode has ever had a `twin.host`. */
void twin_release(struct inode *inode);
