/*
 * A throw-away overlay: a tmpfs whose nodes may have an origin in a lower filesystem, which is only
 * ever read. A node is copied up in place, so its number, locks, watches and open files stay its
 * own.
 */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

/* What is written takes at most `size` bytes of the current budget. The lower root is a folder. */
int overlay_create(struct filesystem *lower, uint64_t size, struct filesystem **filesystem);

bool filesystem_is_overlay(const struct filesystem *filesystem);

/*
 * Writes how the overlay differs from what is below it to a host file, in the form of
 * abi/wire/changes.h. A failure leaves the path that caused it in `culprit`. May block.
 */
int overlay_write_changes(struct filesystem *filesystem, int fd, bool with_contents,
                          struct text *culprit);

extern const struct inode_kind overlay_node_kind;
extern const struct file_kind overlay_directory_kind;
