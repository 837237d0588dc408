/* The memory devices (null, zero, full, random and urandom) and the entries of /dev. */
#pragma once

#include "sentry/vfs/vfs.h"

enum { RANDOM_POOL_BITS = 256 };

/* Fills `driver` in and adds it to the VFS. */
void memory_devices_install(struct vfs *vfs, struct device_driver *driver);

/*
 * Makes a container's usual nodes and links in the /dev of `context`, but none that is there
 * already. The caller needs CAP_MKNOD. May block.
 */
int dev_populate(struct fs_context *context);

/* A file_ops.map that gives fresh memory, as /dev/zero's does. */
int map_anonymously(struct file *file, bool shared, bool may_write, struct host_file **host);
