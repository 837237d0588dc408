/* An open message queue. */
#include <signal.h>

#include "sentry/fs/mqueue/directory.h"

struct mqueue *mqueue_of(struct file *file)
{
    return file->ops == &mqueue_file_ops ? CONTAINER_OF(file->inode, struct mqueue, inode) : NULL;
}

void mqueue_dismiss_listener(struct mqueue *queue, bool arrived)
{
    struct mqueue_listener *listener = MOVE(queue->listener);
    if (listener)
        listener->end(listener, arrived);
}

static int await_change(struct file *file, uint32_t events, int64_t deadline)
{
    return file->flags & O_NONBLOCK ? -EAGAIN : wait_on(file_queue(file), events, deadline);
}

void mqueue_insert(struct mqueue *queue, struct mqueue_message *message)
{
    tree_insert(&queue->messages, &message->link, LINUX_MQUEUE_PRIORITIES - message->priority);
    queue->bytes += message->length;
}

int mqueue_send(struct file *file, struct mqueue_message **message, int64_t deadline)
{
    struct mqueue *queue = mqueue_of(file);
    while (queue->messages.length >= queue->capacity)
        TRY(await_change(file, POLLOUT, deadline));
    mqueue_insert(queue, MOVE(*message));
    inode_mark_modified(&queue->inode);
    wait_queue_wake(&queue->changed, POLLIN | POLLRDNORM);
    if (queue->messages.length == queue->waiting_receivers + 1) /* each of those takes one */
        mqueue_dismiss_listener(queue, true);
    return 0;
}

int mqueue_receive(struct file *file, int64_t deadline, struct mqueue_message **message)
{
    struct mqueue *queue = mqueue_of(file);
    while (queue->messages.length == 0) {
        queue->waiting_receivers++;
        int result = await_change(file, POLLIN, deadline);
        queue->waiting_receivers--;
        TRY(result);
    }
    *message = TREE_FIRST(&queue->messages, struct mqueue_message, link);
    tree_remove(&queue->messages, &(*message)->link);
    queue->bytes -= (*message)->length;
    inode_mark_modified(&queue->inode);
    wait_queue_wake(&queue->changed, POLLOUT | POLLWRNORM);
    return 0;
}

static int64_t read_status(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)flags;
    const struct mqueue *queue = mqueue_of(file);
    struct mqueue_listener listener =
        queue->listener ? *queue->listener : (struct mqueue_listener){0};
    SCOPED_TEXT(status);
    text_printf(&status, "QSIZE:%-10zu NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n", queue->bytes,
                listener.method, listener.method == SIGEV_SIGNAL ? listener.signal : 0,
                listener.pid);
    if (status.failed)
        return -ENOMEM;
    size_t start = MIN((size_t)*offset, status.length);
    int64_t moved = TRY(uio_put(io, bytes_after(text_bytes(&status), start)));
    *offset += moved;
    return moved;
}

static uint32_t poll_queue(struct file *file, uint32_t events)
{
    (void)events;
    const struct mqueue *queue = mqueue_of(file);
    return (queue->messages.length > 0 ? POLLIN | POLLRDNORM : 0) |
           (queue->messages.length < queue->capacity ? POLLOUT | POLLWRNORM : 0);
}

static struct wait_queue *changes_of(struct file *file)
{
    return &mqueue_of(file)->changed;
}

static void release_file(struct file *file)
{
    struct mqueue *queue = mqueue_of(file);
    if (queue->listener && queue->listener->file == file)
        mqueue_dismiss_listener(queue, false);
}

const struct file_ops mqueue_file_ops = {
    .seekable = true,
    .kind = &mqueue_kind,
    .read = read_status,
    .poll = poll_queue,
    .queue = changes_of,
    .release = release_file,
};
