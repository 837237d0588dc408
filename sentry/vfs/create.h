/* What open and the calls that make names have in common. */
#pragma once

#include "sentry/vfs/dentry.h"

/* Whether the caller may add entries to the directory, or take them away. */
int directory_check_changeable(const struct path *directory);

/* A new inode of the caller's in `directory`. */
struct creation creation_make(const struct inode *directory, uint32_t mode, uint32_t umask);

/* Makes a name that is not known to exist. The directory must be locked. May block. */
int directory_create(const struct path *directory, struct bytes name,
                     const struct creation *creation, struct dentry **created);
