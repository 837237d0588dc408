/* Changing attributes, with Linux's checks. `file` is the one used, or NULL. All may block. */
#pragma once

#include "sentry/vfs/file.h"

/* For an id that chown is to leave alone. */
#define ID_UNCHANGED UINT32_MAX

int path_change_mode(const struct path *path, struct file *file, uint32_t mode);
int path_change_owner(const struct path *path, struct file *file, uint32_t user, uint32_t group);

/* Nanoseconds may be UTIME_NOW or UTIME_OMIT. */
int path_change_times(const struct path *path, struct file *file, struct linux_timespec accessed,
                      struct linux_timespec modified);

/* truncate(2). */
int path_truncate(const struct path *path, int64_t size);

/* For a regular file that the caller may write. */
int path_resize(const struct path *path, struct file *file, int64_t size);

/* Gives -EFBIG, and raises SIGXFSZ, if growing to `size` would pass RLIMIT_FSIZE. */
int inode_check_growth(struct inode *inode, int64_t size);

/* A file that is written loses its capabilities and, without CAP_FSETID, its set-ID bits. */
int file_drop_privileges(struct file *file);
