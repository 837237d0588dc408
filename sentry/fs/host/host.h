/*
 * Descriptors that a container inherits from the host, such as its standard streams. Others share
 * their descriptions, so the flags of those are never changed. A socket appears as a pipe, which is
 * all that the Sentry can do with one.
 */
#pragma once

#include "sentry/vfs/vfs.h"

/*
 * Takes `fd`, even on failure, and closes it once the guest has. The file appears to belong to the
 * current caller. Refuses a directory with -EISDIR. The process must ignore SIGPIPE.
 */
int inherited_file_create(struct vfs *vfs, int fd, struct file **file);
