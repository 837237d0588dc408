/* F_NOTIFY: a signal to a directory's owner when something in it changes. */
#pragma once

#include "sentry/vfs/file_image.h"

/* Adds DN_ bits, which last until the file's last close; none at all ends the watch. May block. */
int dnotify_set(struct file *file, uint32_t wanted);
void dnotify_drop(struct file *file);
int dnotify_visit(struct image *image, struct file *file);

/* Takes inotify's mask and cookie. Never blocks. */
void dnotify_report(struct inode *directory, uint32_t mask, uint32_t cookie);
