/*
 * Descriptors that a container inherits from the host, such as its standard streams. Others share
 * their descriptions, so the flags of those are never changed. A socket appears as a pipe, which is
 * all that the Sentry can do with one.
 */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

/*
 * Takes `fd`, even on failure, and closes it once the guest has. The file appears to belong to the
 * current caller. Refuses a directory with -EISDIR. The process must ignore SIGPIPE. `number` is
 * the descriptor at which the container's first process gets it, or NOT_FIRST_PROCESS.
 */
int inherited_file_create(struct vfs *vfs, int fd, int number, struct file **file);
enum { NOT_FIRST_PROCESS = -1 };

/* An image holds only that number. It loads as what the restoring command passes at the same. */
extern const struct file_kind inherited_kind;
extern const struct inode_kind inherited_inode_kind;
