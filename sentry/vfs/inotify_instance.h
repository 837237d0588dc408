/* The inside of an inotify instance, for its part in a checkpoint. */
#pragma once

#include "platform/base/tree.h"
#include "sentry/vfs/inotify.h"

struct inotify {
    struct list_link link;
    uint32_t user;
    struct tree watches; /* by descriptor */
    int last_descriptor;
    struct list events;
    size_t queued_bytes;
    struct wait_queue arrived;
    struct event *overflow; /* kept ready, since it also reports a lack of memory */
};

struct watch {
    struct tree_link instance_link;
    struct list_link inode_link;
    struct inotify *instance;
    struct inode *inode;
    uint32_t mask;
};

struct event {
    struct list_link link;
    int descriptor;
    uint32_t mask;
    uint32_t cookie;
    size_t name_length;
    char name[];
};

int inotify_create_for(struct vfs *vfs, uint32_t user, uint32_t flags, struct file **file);
void inotify_enqueue(struct inotify *instance, int descriptor, struct bytes name, uint32_t mask,
                     uint32_t cookie);
void inotify_report_overflow(struct inotify *instance);
