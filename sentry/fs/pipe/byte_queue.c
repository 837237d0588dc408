#include "sentry/fs/pipe/byte_queue.h"

/* Each chunk costs a guest copy, so they grow with the traffic. An idle queue keeps a small one. */
enum { CHUNK_SMALLEST = 512, CHUNK_KEPT = 8 * 1024, CHUNK_LARGEST = 64 * 1024 };

struct chunk {
    struct list_link link;
    size_t start, end, capacity;
    uint8_t data[];
};

static struct span chunk_storage(struct chunk *chunk)
{
    return span_make(chunk->data, chunk->capacity);
}

static struct bytes chunk_content(struct chunk *chunk)
{
    return span_bytes(span_slice(chunk_storage(chunk), chunk->start, chunk->end - chunk->start));
}

static void chunk_free(struct chunk *chunk)
{
    list_remove(&chunk->link);
    heap_free(chunk);
}

static struct chunk *chunk_with_room(struct byte_queue *queue, size_t wanted)
{
    struct chunk *last = LINK_OWNER(queue->chunks.last, struct chunk, link);
    if (last && last->end == 0 && last->capacity < wanted)
        chunk_free(last);
    else if (last && last->end < last->capacity)
        return last;
    size_t capacity =
        MIN(MAX(wanted + queue->length, (size_t)CHUNK_SMALLEST), (size_t)CHUNK_LARGEST);
    struct chunk *chunk = heap_allocate(1, sizeof(*chunk) + capacity);
    if (chunk) {
        chunk->capacity = capacity;
        list_append(&queue->chunks, &chunk->link);
    }
    return chunk;
}

static int64_t fill_chunk(struct byte_queue *queue, struct uio *from, size_t wanted)
{
    CHECK(!queue->filling);
    struct chunk *chunk = chunk_with_room(queue, wanted);
    if (!chunk)
        return -ENOMEM;
    queue->filling = chunk;
    int64_t got = uio_get(from, span_up_to(span_after(chunk_storage(chunk), chunk->end), wanted));
    queue->filling = NULL;
    chunk->end += (size_t)TRY(got);
    return got;
}

int64_t byte_queue_write(struct byte_queue *queue, struct uio *from, size_t limit)
{
    limit = MIN(limit, from->remaining);
    size_t total = 0;
    int64_t got = 0;
    while (total < limit && (got = fill_chunk(queue, from, limit - total)) > 0)
        total += (size_t)got;
    queue->length += total; /* only now, so that a reader sees the write whole */
    return total ? (int64_t)total : got;
}

int64_t byte_queue_peek(struct byte_queue *queue, size_t offset, struct uio *to, size_t limit)
{
    if (offset >= queue->length)
        return 0;
    limit = MIN(MIN(limit, to->remaining), queue->length - offset);
    size_t total = 0;
    struct chunk *chunk = LIST_FRONT(&queue->chunks, struct chunk, link);
    while (total < limit) {
        struct bytes content = chunk_content(chunk);
        if (offset >= content.length) {
            offset -= content.length;
            chunk = LINK_OWNER(chunk->link.next, struct chunk, link);
            continue;
        }
        int64_t put = uio_put(to, bytes_up_to(bytes_after(content, offset), limit - total));
        if (put < 0)
            return total ? (int64_t)total : put;
        offset += (size_t)put;
        total += (size_t)put;
    }
    return (int64_t)total;
}

void byte_queue_drop(struct byte_queue *queue, size_t length)
{
    CHECK(length <= queue->length);
    queue->length -= length;
    queue->removed += length;
    while (length) {
        struct chunk *chunk = LIST_FRONT(&queue->chunks, struct chunk, link);
        size_t part = MIN(length, chunk->end - chunk->start);
        chunk->start += part;
        length -= part;
        if (chunk->start < chunk->end || chunk == queue->filling)
            continue;
        if (chunk->link.next || chunk->capacity > CHUNK_KEPT)
            chunk_free(chunk);
        else
            chunk->start = chunk->end = 0;
    }
}

int64_t byte_queue_read(struct byte_queue *queue, struct uio *to, size_t limit)
{
    int64_t count = TRY(byte_queue_peek(queue, 0, to, limit));
    byte_queue_drop(queue, (size_t)count);
    return count;
}

void byte_queue_free(struct byte_queue *queue)
{
    LIST_FOR_EACH (struct chunk, chunk, &queue->chunks, link)
        chunk_free(chunk);
    queue->removed += queue->length;
    queue->length = 0;
}

static int load_chunks(struct image *image, struct byte_queue *queue, size_t length)
{
    while (queue->length < length && !image->error) {
        struct chunk *chunk = chunk_with_room(queue, length - queue->length);
        if (!chunk)
            return image_check(image, -ENOMEM, "cannot load %zu queued bytes", length);
        struct span room =
            span_up_to(span_after(chunk_storage(chunk), chunk->end), length - queue->length);
        image_span(image, room);
        chunk->end += room.length;
        queue->length += room.length;
    }
    return image->error;
}

int byte_queue_visit(struct image *image, struct byte_queue *queue, size_t highest)
{
    VISIT_WITHIN(image, queue->removed, 0, INT64_MAX / 2);
    size_t length = image_count(image, queue->length, highest);
    if (image->loading)
        return load_chunks(image, queue, length);
    size_t left = length;
    LIST_FOR_EACH (struct chunk, chunk, &queue->chunks, link) {
        size_t part = MIN(left, chunk->end - chunk->start);
        image_span(image, span_slice(chunk_storage(chunk), chunk->start, part));
        left -= part;
    }
    return image->error;
}
