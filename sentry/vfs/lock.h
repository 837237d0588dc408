/*
 * Advisory locks: flock, POSIX and open-file-description locks.
 *
 * The VFS settles conflicts between guests. Where a file has `host_lock`, the sandbox as a whole
 * also holds the union of its guests' locks on the host. That operation sets or tests the lock of
 * one host owner per inode, whichever file it is called on, and never waits for a conflict to end:
 * it gives -EAGAIN, and the VFS tries again.
 */
#pragma once

#include "sentry/vfs/file_image.h"

#define LOCK_TO_END INT64_MAX

struct lock_request {
    bool whole_file; /* flock, which never conflicts with a lock on a range */
    bool test;       /* set nothing: describe a conflicting lock here, or set `type` to F_UNLCK */
    int type;        /* F_RDLCK, F_WRLCK or F_UNLCK */
    int64_t first, last;
    int pid;          /* shown to others; -1 for a lock that a file owns */
    const void *view; /* stands for the processes among which that pid has a meaning */
};

/* `owner` is the descriptor table for a POSIX lock, and the file for the others. May block. */
int lock_set(struct file *file, const void *owner, const struct lock_request *request, bool wait);

/* Describes a lock in the way; for the type F_UNLCK, one of the owner's own. May block. */
int lock_test(struct file *file, const void *owner, struct lock_request *request);

/* Drops every lock that `owner` has on the file's inode. May block. */
void lock_drop_all(struct file *file, const void *owner);

/* Appends /proc/locks, with the locks of one view. */
void locks_describe(const struct vfs *vfs, const void *view, struct text *text);

/* The locks of `owner` that the file could have set. Loading takes them, on the host too. */
int locks_visit(struct image *image, struct file *file, const void *owner);
