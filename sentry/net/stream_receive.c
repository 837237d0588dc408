/* The reading half of sentry/net/stream.h. */
#include "sentry/net/stream.h"

struct reading {
    struct socket *socket;
    struct message *message;
    size_t offset; /* how far a peek has come */
    size_t total;
    bool ended; /* at a boundary that one read does not cross */
    struct ancillary *ancillary;
};

/* The mark on the byte at `offset`, if any, and how many bytes from there on are alike. */
static struct mark *find_run(struct stream *stream, size_t offset, size_t *length)
{
    uint64_t position = stream->bytes.removed + offset;
    *length = stream_visible(stream) - offset;
    LIST_FOR_EACH (struct mark, mark, &stream->marks, link) {
        if (mark->end <= position)
            continue;
        bool inside = mark->start <= position;
        *length = MIN(*length, (inside ? mark->end : mark->start) - position);
        return inside ? mark : NULL;
    }
    return NULL;
}

static void advance(struct reading *reading, struct stream *stream, size_t length)
{
    socket_move_peek_offset(reading->socket, reading->message, length);
    if (reading->message->flags & MSG_PEEK)
        reading->offset += length;
    else
        stream_consume(stream, length);
}

static bool starts_anew(const struct reading *reading, const struct stream *stream,
                        const struct mark *mark)
{
    static const struct ancillary anonymous;
    if (mark && (mark == stream->urgent || mark->taken))
        return true;
    return OPTION_OF(reading->socket, SO_PASSCRED) &&
           !ancillary_same_sender(reading->ancillary, mark ? &mark->ancillary : &anonymous);
}

static void collect_ancillary(struct reading *reading, struct mark *mark)
{
    *reading->ancillary = mark->ancillary;
    if (!mark->ancillary.rights)
        return;
    reading->ended = true;
    if (reading->message->flags & MSG_PEEK)
        rights_take(mark->ancillary.rights);
    else
        rights_dequeue(MOVE(mark->ancillary.rights));
}

static int64_t copy_run(struct reading *reading, struct stream *stream, size_t length)
{
    struct uio *io = reading->message->io;
    if (!stream->is_tcp || !(reading->message->flags & MSG_TRUNC))
        return byte_queue_peek(&stream->bytes, reading->offset, io, length);
    length = MIN(length, io->remaining);
    uio_skip(io, length);
    return (int64_t)length;
}

/* Takes what is there. May block, but does not wait for more. */
static int read_visible(struct reading *reading)
{
    OWNED(stream) stream = stream_take(reading->socket->incoming);
    SCOPED_LOCK(&stream->bytes.removing);
    while (!reading->ended && stream->reader && reading->offset < stream_visible(stream)) {
        size_t length = 0;
        struct mark *mark = find_run(stream, reading->offset, &length);
        if (reading->total && starts_anew(reading, stream, mark)) {
            reading->ended = true;
        } else if (mark && stream_skips(stream, mark)) {
            advance(reading, stream, length);
        } else {
            length = (size_t)TRY(copy_run(reading, stream, length));
            reading->total += length;
            reading->ended = !reading->message->io->remaining;
            if (mark)
                collect_ancillary(reading, mark);
            advance(reading, stream, length);
        }
    }
    return 0;
}

/* Gives 1 to try again, and zero at the end of the stream. */
static int await_more(struct reading *reading)
{
    struct socket *socket = reading->socket;
    if (socket->incoming && socket->incoming->finished)
        return 0;
    if (socket->error)
        return reading->message->io->moved ? 0 : socket_take_error(socket);
    if (socket->shutdown & SHUT_RECEIVING)
        return 0;
    if (!socket->incoming && socket->state != TCP_SYN_SENT)
        return -ENOTCONN;
    TRY(socket_wait(&socket->changed, POLLIN, reading->message->deadline));
    return 1;
}

static int64_t receive_urgent(struct socket *socket, struct message *message)
{
    if (!socket->incoming)
        return socket->state == TCP_LISTEN ? -ENOTCONN : -EINVAL;
    OWNED(stream) stream = stream_take(socket->incoming);
    SCOPED_LOCK(&stream->bytes.removing);
    struct mark *mark = stream->urgent;
    if (!mark || mark->taken || OPTION_OF(socket, SO_OOBINLINE))
        return -EINVAL;
    mark->taken = !(message->flags & MSG_PEEK);
    message->result_flags |= MSG_OOB | (message->io->remaining ? 0 : MSG_TRUNC);
    return byte_queue_peek(&stream->bytes, mark->start - stream->bytes.removed, message->io, 1);
}

int64_t stream_receive(struct socket *socket, struct message *message)
{
    if (message->flags & MSG_OOB)
        return receive_urgent(socket, message);
    SCOPED_ANCILLARY(ancillary);
    struct reading reading = {socket, message, socket_peek_offset(socket, message),
                              .ancillary = &ancillary};
    size_t enough = socket_wanted_bytes(socket, message);
    int result = 0;
    do {
        result = socket->incoming ? read_visible(&reading) : 0;
        if (result == 0 && !reading.ended && reading.total < enough)
            result = await_more(&reading);
    } while (result > 0);
    if (result < 0 && !reading.total)
        return result;
    if (socket->family == AF_UNIX)
        ancillary_deliver(&ancillary, socket, message);
    return (int64_t)reading.total;
}
