/* inotify instances and their watches. */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

/* As the settings under fs.inotify, but the last is for each instance. */
enum {
    INOTIFY_INSTANCES_PER_USER = 1024,
    INOTIFY_QUEUED_EVENTS = 16384,
    INOTIFY_WATCHES = 1048576,
};

int inotify_create(struct vfs *vfs, uint32_t flags, struct file **file);
bool file_is_inotify(const struct file *file);

/* Gives the watch descriptor. May block. */
int inotify_watch(struct file *file, struct inode *inode, uint32_t mask);
int inotify_unwatch(struct file *file, int descriptor);

extern const struct file_kind inotify_kind;
