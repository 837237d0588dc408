/* Leases: a file's holder is told before another guest opens it. The host breaks none. */
#pragma once

#include "sentry/vfs/file_image.h"

/* F_SETLEASE and F_GETLEASE. */
int lease_set(struct file *file, int type);
int lease_get(const struct file *file);

void lease_drop(struct file *file);
int lease_visit(struct image *image, struct file *file);

/* Tells the holders in the way, and waits until they yield or run out of time. May block. */
int leases_break(struct inode *inode, bool for_writing, bool wait);
