/* The names of message queues. There are few, so a list serves. Nothing here blocks. */
#pragma once

#include "sentry/fs/mqueue/mqueue.h"

enum {
    PRIVILEGED_MESSAGES_MAX = 65536,
    PRIVILEGED_MESSAGE_BYTES_MAX = 16 * 1024 * 1024,
};

/* All that exist, with a name or without. */
struct list *mqueues_of(struct filesystem *filesystem);

/* Borrowed, or NULL. */
struct mqueue *mqueue_find(struct inode *directory, struct bytes name);

/* Gives a reference, or NULL without memory. The name must be free. */
struct mqueue *mqueue_create(struct filesystem *filesystem, struct bytes name, uint32_t mode);
void mqueue_drop_name(struct mqueue *queue);

/* Takes `message`, even if the queue is full. It tells nobody. */
void mqueue_insert(struct mqueue *queue, struct mqueue_message *message);

extern const struct file_ops mqueue_file_ops;
