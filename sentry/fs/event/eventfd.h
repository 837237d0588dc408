/* Event counters. */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

extern const struct file_kind eventfd_kind;

/* `flags` may have EFD_SEMAPHORE and EFD_NONBLOCK. */
int eventfd_create(struct vfs *vfs, uint64_t count, uint32_t flags, struct file **file);

bool file_is_eventfd(const struct file *file);

/* Adds one for the Sentry itself, even to a full counter. Never blocks. */
void eventfd_signal(struct file *file);
