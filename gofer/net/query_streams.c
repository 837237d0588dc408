#include "gofer/net/query_streams.h"

#include <errno.h>
#include <sys/socket.h>

#include "platform/base/heap.h"
#include "platform/host/io.h"

enum { STREAMS_MAX = 1024, LENGTH_BYTES = 2, QUERY_MAX = 1024 };

/* It is not read while a query is out. */
struct query_stream {
    struct tree_link link;
    struct source source;
    struct query_streams *streams;
    struct flow flow;
    size_t filled;
    uint8_t buffer[LENGTH_BYTES + QUERY_MAX];
};

static void end_stream(struct query_stream *stream)
{
    loop_forget(stream->streams->loop, &stream->source);
    tree_remove(&stream->streams->open, &stream->link);
    host_close(stream->source.fd);
    heap_free(stream);
}

static size_t wanted_length(const struct query_stream *stream)
{
    bool has_length = stream->filled >= LENGTH_BYTES;
    return LENGTH_BYTES + (has_length ? stream->buffer[0] << 8 | stream->buffer[1] : 0);
}

static bool read_query(struct query_stream *stream)
{
    struct span wanted = span_slice(SPAN_OF(stream->buffer), 0, wanted_length(stream));
    int64_t length =
        host_read(stream->source.fd, span_after(wanted, stream->filled), HOST_OWN_POSITION, 0);
    if (length <= 0)
        return length == -EAGAIN;
    stream->filled += length;
    if (stream->filled < wanted_length(stream))
        return wanted_length(stream) <= sizeof(stream->buffer);
    struct query_streams *streams = stream->streams;
    loop_forget(streams->loop, &stream->source);
    stream->filled = 0;
    return streams->ask(streams, &stream->flow, stream->link.key,
                        bytes_after(span_bytes(wanted), LENGTH_BYTES));
}

static void stream_ready(struct source *source, uint32_t events)
{
    (void)events;
    struct query_stream *stream = CONTAINER_OF(source, struct query_stream, source);
    if (!read_query(stream))
        end_stream(stream);
}

void query_streams_add(struct query_streams *streams, const struct flow *flow, int fd)
{
    struct query_stream *stream =
        streams->open.length < STREAMS_MAX ? NEW(struct query_stream) : NULL;
    if (!stream) {
        host_close(fd);
        return;
    }
    *stream = (struct query_stream){
        .source = {.ready = stream_ready, .fd = fd}, .streams = streams, .flow = *flow};
    tree_insert(&streams->open, &stream->link, ++streams->last_token);
    if (loop_watch(streams->loop, &stream->source, EPOLLIN) < 0)
        end_stream(stream);
}

void query_streams_answer(struct query_streams *streams, uint64_t token, struct bytes reply)
{
    struct query_stream *stream = TREE_FIND(&streams->open, token, struct query_stream, link);
    if (!stream)
        return;
    uint16_t length = htons(reply.length);
    struct iovec vectors[] = {{&length, sizeof(length)}, {(void *)reply.data, reply.length}};
    struct msghdr message = {.msg_iov = vectors, .msg_iovlen = ARRAY_LENGTH(vectors)};
    if (reply.length == 0 ||
        sendmsg(stream->source.fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) !=
            (ssize_t)(sizeof(length) + reply.length) ||
        loop_watch(streams->loop, &stream->source, EPOLLIN) < 0)
        end_stream(stream);
}
