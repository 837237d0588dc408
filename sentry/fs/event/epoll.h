/*
 * epoll. An interest is in a file under one descriptor number, and lasts until that file is
 * released. Waiting costs as much as what is ready, however much is watched.
 */
#pragma once

#include "abi/linux/poll.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

enum {
    EPOLL_CHAIN_MAX = 5,           /* the longest chain of instances that watch one another */
    EPOLL_INTERESTS_MAX = 1 << 20, /* in one instance: fs.epoll.max_user_watches */
};

extern const struct file_kind epoll_kind;

int epoll_instance_create(struct vfs *vfs, struct file **file);

/* epoll_ctl, once its descriptors are looked up. Never blocks. */
int epoll_control(struct file *instance, int operation, int fd, struct file *target,
                  struct linux_epoll_event event);

/*
 * Copies up to `limit` events to the guest, waiting until `deadline` for one. With a deadline of
 * zero it only looks, and no signal interrupts it. May block.
 */
int64_t epoll_collect(struct file *instance, uaddr to, size_t limit, int64_t deadline);
