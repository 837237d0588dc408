/* POSIX message queues, and the filesystem of one directory in which they have their names. */
#pragma once

#include "abi/linux/ipc.h"
#include "platform/base/tree.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

struct kernel;

/* One allocation, to be given to heap_free. */
struct mqueue_message {
    struct tree_link link;
    uint32_t priority;
    size_t length;
    uint8_t text[];
};

/* Who is told when a message arrives in an empty queue. */
struct mqueue_listener {
    struct file *file; /* through which it was registered; not a reference */
    int pid;
    int method; /* SIGEV_ */
    int signal;
    /* Runs once, when it has been taken off the queue, and frees it. May block. */
    void (*end)(struct mqueue_listener *listener, bool arrived);
};

struct mqueue {
    struct inode inode;
    struct tree messages; /* the most urgent first, and then the oldest */
    size_t bytes;
    size_t capacity;
    size_t message_bytes;
    size_t waiting_receivers;
    struct wait_queue changed;
    struct mqueue_listener *listener; /* or NULL */

    /* Its directory's. */
    struct list_link link;
    uint32_t creator;
    char *name; /* NULL once it is unlinked */
};

/* Gives a reference to the sandbox's one such filesystem, which is made on first use. */
int mqueue_filesystem(struct kernel *kernel, struct filesystem **filesystem);

/* mq_open(3), with the umask applied already. `attributes` may be NULL. May block. */
int mqueue_open(struct kernel *kernel, const char *name, uint32_t flags, uint32_t mode,
                const struct linux_mqueue_attributes *attributes, struct file **file);
int mqueue_unlink(struct kernel *kernel, const char *name);

/* NULL for any other kind of file. */
struct mqueue *mqueue_of(struct file *file);

/* Deadlines are monotonic, and both may block. On success the queue has taken `*message`. */
int mqueue_send(struct file *file, struct mqueue_message **message, int64_t deadline);
int mqueue_receive(struct file *file, int64_t deadline, struct mqueue_message **message);

/* Ends the listener, if there is one. May block. */
void mqueue_dismiss_listener(struct mqueue *queue, bool arrived);

extern const struct file_kind mqueue_kind;
extern const struct inode_kind mqueue_inode_kind;

/* Visits every queue, and defers `visit_listener` for each: it is given the struct mqueue. */
int mqueue_visit_all(struct image *image, image_step *visit_listener);
