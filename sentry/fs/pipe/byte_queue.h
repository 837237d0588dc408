/*
 * A first-in, first-out buffer of bytes for pipes, stream sockets and terminals. It grows as
 * needed; its user sets the limit and does the waiting.
 *
 * Copying guest memory may block. One fiber may add while another removes, but two at the same end
 * must not overlap: where guest memory is ever copied at an end, all its users hold its mutex.
 */
#pragma once

#include "sentry/core/image.h"
#include "sentry/core/uio.h"
#include "sentry/core/wait.h"

/* Zeroed is empty. */
struct byte_queue {
    size_t length;
    uint64_t removed;      /* how many bytes ever left: the stream position of the first one */
    struct mutex adding;   /* for write and append */
    struct mutex removing; /* for read, peek and drop */

    /* The rest is private. */
    struct list chunks;
    struct chunk *filling;
};

/* Adds at most `limit` bytes. Gives the count, or -EFAULT or -ENOMEM if that let none. */
int64_t byte_queue_write(struct byte_queue *queue, struct uio *from, size_t limit);

/* Removes at most `limit` bytes. Gives the count, or -EFAULT if a fault let none. */
int64_t byte_queue_read(struct byte_queue *queue, struct uio *to, size_t limit);

/* As byte_queue_read, but starts `offset` bytes in and removes nothing. */
int64_t byte_queue_peek(struct byte_queue *queue, size_t offset, struct uio *to, size_t limit);

/* Discards the first `length` bytes, which must be there. */
void byte_queue_drop(struct byte_queue *queue, size_t length);

/* Empties the queue and frees its memory. Nobody may be using it. */
void byte_queue_free(struct byte_queue *queue);

/* Visits `removed`, which is under 2^62, and at most `highest` bytes. It loads an empty queue. */
int byte_queue_visit(struct image *image, struct byte_queue *queue, size_t highest);

/* For the Sentry's own bytes; never blocks. */
static inline int64_t byte_queue_append(struct byte_queue *queue, struct bytes bytes)
{
    struct uio from = uio_from_bytes(bytes);
    return byte_queue_write(queue, &from, bytes.length);
}
