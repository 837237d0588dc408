/* Opening files, with Linux's checks. All that gives a file may block. */
#pragma once

#include "sentry/vfs/file.h"
#include "sentry/vfs/walk.h"

/* open(2), but for the descriptor. */
int file_open(const struct pathname *name, uint32_t flags, uint32_t mode, struct file **file);

/* The same for a path that is already resolved. */
int file_open_path(const struct path *path, uint32_t flags, struct file **file);

/* Without the checks of permission and type, and without O_TRUNC. */
int file_open_unchecked(const struct path *path, uint32_t flags, struct file **file);

/*
 * Opens a program for reading if the caller may execute it: -EACCES for anything but a regular file
 * on a mount that allows it, -ETXTBSY if it is open for writing. `walk_flags` are path_resolve's.
 */
int file_open_executable(const struct pathname *name, uint32_t walk_flags, struct file **file);

/* Between these, the inode cannot be written. The first gives -ETXTBSY if it is open for that. */
int file_deny_write(struct file *file);
void file_allow_write(struct file *file);
