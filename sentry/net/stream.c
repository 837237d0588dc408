#include "sentry/net/stream.h"

#include "sentry/net/host_stream.h"

#include <linux/sockios.h>
#include <signal.h>
#include <sys/ioctl.h>

#define CORK_PATIENCE (200 * MILLISECOND)

/* A long send is published in pieces of this size, so that the reader works meanwhile. */
enum { PIECE_MAX = 256 * 1024 };

struct stream *stream_take(struct stream *stream)
{
    refcount_take(&stream->references);
    return stream;
}

static void mark_free(struct stream *stream, struct mark *mark)
{
    if (stream->urgent == mark)
        stream->urgent = NULL;
    list_remove(&mark->link);
    ancillary_free(&mark->ancillary);
    heap_free(mark);
}

void stream_put(struct stream *stream)
{
    if (!refcount_drop(&stream->references))
        return;
    timer_stop(&stream->cork_timer);
    LIST_FOR_EACH (struct mark, mark, &stream->marks, link)
        mark_free(stream, mark);
    byte_queue_free(&stream->bytes);
    heap_free(stream);
}

static void join(struct stream *stream, struct socket *writer, struct socket *reader)
{
    stream->references = REFCOUNT_ONE;
    stream->writer = writer;
    stream->reader = reader;
    stream->is_tcp = writer->family != AF_UNIX;
    writer->outgoing = stream;
    reader->incoming = stream_take(stream);
}

int stream_connect(struct socket *first, struct socket *second)
{
    AUTO_FREE struct stream *forward = NEW(struct stream);
    AUTO_FREE struct stream *backward = NEW(struct stream);
    if (!forward || !backward)
        return -ENOMEM;
    join(MOVE(forward), first, second);
    join(MOVE(backward), second, first);
    return 0;
}

int stream_connect_to_nobody(struct socket *socket)
{
    struct socket nobody = {.family = socket->family};
    TRY(stream_connect(socket, &nobody));
    stream_disconnect(&nobody);
    return 0;
}

static void redirect(struct socket *writer, struct socket *reader)
{
    stream_put(writer->outgoing);
    writer->outgoing = stream_take(reader->incoming);
    writer->outgoing->writer = writer;
}

void stream_rejoin(struct socket *first, struct socket *second)
{
    redirect(first, second);
    redirect(second, first);
}

void stream_disconnect(struct socket *socket)
{
    OWNED(stream) incoming = MOVE(socket->incoming);
    OWNED(stream) outgoing = MOVE(socket->outgoing);
    if (!incoming)
        return;
    outgoing->writer = NULL;
    incoming->reader = NULL;
    stream_uncork(incoming);
    if (!incoming->bytes.removing.held)
        stream_consume(incoming, incoming->bytes.length);
}

/* What counts against the writer's buffer. Over TCP, the reader's own buffer fills first. */
static size_t unsent(const struct stream *stream)
{
    if (!stream->reader)
        return 0;
    size_t used = stream->bytes.length + stream->marks.length * MESSAGE_OVERHEAD;
    return stream->is_tcp ? used - MIN(used, (size_t)OPTION_OF(stream->reader, SO_RCVBUF)) : used;
}

static size_t room(const struct stream *stream)
{
    size_t buffer = (size_t)OPTION_OF(stream->writer, SO_SNDBUF);
    return buffer - MIN(buffer, unsent(stream));
}

/* A writer is told only when there is much room, at Linux's thresholds. */
static bool is_writable(const struct stream *stream)
{
    return room(stream) >= (stream->is_tcp ? unsent(stream) / 2 : unsent(stream) * 3);
}

void stream_consume(struct stream *stream, size_t length)
{
    byte_queue_drop(&stream->bytes, length);
    LIST_FOR_EACH (struct mark, mark, &stream->marks, link) {
        if (mark->end > stream->bytes.removed)
            break;
        mark_free(stream, mark);
    }
    if (stream->writer_waits && stream->writer && is_writable(stream)) {
        stream->writer_waits = false;
        socket_wake(stream->writer, SOCKET_WRITABLE);
    }
}

void stream_uncork(struct stream *stream)
{
    if (!stream || !stream->corked)
        return;
    stream->corked = 0;
    timer_stop(&stream->cork_timer);
    if (stream->reader)
        socket_wake(stream->reader, SOCKET_READABLE);
}

static void uncork_in_time(struct timer *timer)
{
    stream_uncork(CONTAINER_OF(timer, struct stream, cork_timer));
}

void stream_cork(struct stream *stream, size_t length, int64_t deadline)
{
    if (!stream->corked)
        timer_start(&stream->cork_timer, deadline, uncork_in_time);
    stream->corked += length;
}

/* Tells the reader of new bytes, unless the writer has more to add. */
static void publish(struct stream *stream, size_t length, uint32_t flags)
{
    struct socket *writer = stream->writer;
    bool more = stream->is_tcp && writer && !(flags & MSG_OOB) && !stream->finished &&
                (flags & MSG_MORE || OPTION_OF(writer, TCP_CORK));
    if (more && stream->corked + length < STREAM_SEGMENT_MAX && is_writable(stream)) {
        stream_cork(stream, length, clock_deadline_after(CORK_PATIENCE));
    } else if (stream->corked) {
        stream_uncork(stream);
    } else {
        socket_wake(stream->reader, SOCKET_READABLE);
    }
}

static void announce_urgent(struct stream *stream, struct mark *mark)
{
    /* The one before becomes ordinary data, unless TCP's reader is about to pass over it. */
    struct mark *earlier = stream->urgent;
    if (earlier && stream->is_tcp && earlier->start == stream->bytes.removed &&
        stream_skips(stream, earlier))
        earlier->taken = true;
    stream->urgent = mark;
    socket_wake(stream->reader, POLLPRI);
    if (stream->reader->file)
        file_signal_owner(stream->reader->file, SIGURG, POLLPRI);
}

/* Marks the last `length` bytes, with `mark` or by extending the one before. Takes the files. */
static void add_mark(struct stream *stream, struct mark *mark, size_t length,
                     struct ancillary *ancillary, bool urgent)
{
    uint64_t end = stream->bytes.removed + stream->bytes.length;
    struct mark *last = LINK_OWNER(stream->marks.last, struct mark, link);
    if (!urgent && !ancillary->rights && last && last->end == end - length &&
        last != stream->urgent && !last->ancillary.rights &&
        ancillary_same_sender(&last->ancillary, ancillary)) {
        last->end = end;
        heap_free(mark);
        return;
    }
    *mark = (struct mark){.start = end - length, .end = end, .ancillary = *ancillary};
    rights_enqueue(MOVE(ancillary->rights), stream->reader);
    list_append(&stream->marks, &mark->link);
    if (urgent)
        announce_urgent(stream, mark);
}

/* Gives how many bytes were added, or zero if the connection changed under it. May block. */
static int64_t send_piece(struct socket *socket, struct message *message,
                          struct ancillary *ancillary)
{
    OWNED(stream) stream = stream_take(socket->outgoing);
    SCOPED_LOCK(&stream->bytes.adding);
    if (!stream->writer || socket->shutdown & SHUT_SENDING)
        return 0;
    size_t limit = MIN(MIN(room(stream), message->io->remaining), (size_t)PIECE_MAX);
    bool urgent = message->flags & MSG_OOB && message->io->remaining == 1;
    if (message->flags & MSG_OOB && !urgent)
        limit = MIN(limit, message->io->remaining - 1);
    if (!stream->is_tcp && stream->reader)
        ancillary_sign(ancillary, socket, stream->reader);
    bool marked = urgent || ancillary->has_sender || ancillary->rights;
    AUTO_FREE struct mark *mark = marked ? NEW(struct mark) : NULL;
    if (marked && !mark)
        return -ENOMEM;
    size_t length = (size_t)TRY(byte_queue_write(&stream->bytes, message->io, limit));
    if (length && stream->reader) {
        if (marked)
            add_mark(stream, MOVE(mark), length, ancillary, urgent);
        publish(stream, length, message->flags);
    }
    return (int64_t)length;
}

/* Zero if bytes can be added now, and -EAGAIN if they can later. */
static int check_sending(struct socket *socket, const struct message *message)
{
    if (socket->shutdown & SHUT_SENDING)
        return -EPIPE;
    if (!socket->outgoing)
        return socket->state == TCP_SYN_SENT ? -EAGAIN : -EPIPE;
    if (room(socket->outgoing) || !message->io->remaining)
        return 0;
    socket->outgoing->writer_waits = true;
    stream_uncork(socket->outgoing);
    return -EAGAIN;
}

int64_t stream_send(struct socket *socket, struct message *message, struct ancillary *ancillary)
{
    for (int64_t total = 0;;) {
        if (socket->error)
            return total ?: socket_take_error(socket);
        int64_t result = check_sending(socket, message);
        if (result == -EAGAIN)
            result = socket_wait(&socket->changed, POLLOUT, message->deadline);
        else if (result == 0 && !message->io->remaining)
            return total;
        else if (result == 0)
            result = send_piece(socket, message, ancillary);
        if (result < 0)
            return total ?: result;
        total += result;
        if (result && (!message->io->remaining || !stream_peer(socket)))
            return total;
    }
}

/* How many bytes a read would pass over before its first. */
static size_t skipped_at_front(const struct stream *stream)
{
    size_t count = 0;
    LIST_FOR_EACH (struct mark, mark, &stream->marks, link) {
        if (mark->start != stream->bytes.removed + count || !stream_skips(stream, mark))
            break;
        count++;
    }
    return count;
}

static bool is_readable(const struct stream *stream)
{
    if (!stream->is_tcp)
        return stream_visible(stream);
    size_t wanted = unsent(stream) ? 1 : (size_t)OPTION_OF(stream->reader, SO_RCVLOWAT);
    return stream_visible(stream) >= wanted + skipped_at_front(stream);
}

uint32_t stream_poll(struct socket *socket)
{
    if (host_stream_exists(socket))
        return host_stream_poll(socket);
    uint32_t events = socket_common_events(socket);
    struct stream *incoming = socket->incoming;
    struct stream *outgoing = socket->outgoing;
    if (!incoming)
        return events | (socket->state == TCP_CLOSE ? SOCKET_WRITABLE : 0);
    if (is_readable(incoming))
        events |= SOCKET_READABLE;
    if (incoming->urgent && !incoming->urgent->taken)
        events |= POLLPRI;
    if (is_writable(outgoing) || (outgoing->is_tcp && socket->shutdown & SHUT_SENDING))
        events |= SOCKET_WRITABLE;
    else
        outgoing->writer_waits = true;
    return events;
}

static size_t unread(const struct stream *stream)
{
    const struct mark *urgent = stream->urgent;
    if (!urgent || !stream_skips(stream, urgent))
        return stream_visible(stream);
    return stream->is_tcp ? urgent->start - stream->bytes.removed
                          : stream_visible(stream) - urgent->taken;
}

int64_t stream_measure(struct socket *socket, uint32_t command)
{
    if (host_stream_exists(socket))
        return host_stream_measure(socket, command);
    const struct stream *incoming = socket->incoming;
    if (socket->state == TCP_LISTEN && command != SIOCATMARK)
        return -EINVAL;
    if (!incoming)
        return 0;
    if (command == FIONREAD)
        return (int64_t)unread(incoming);
    if (command == SIOCATMARK)
        return incoming->urgent && incoming->urgent->start == incoming->bytes.removed;
    return (int64_t)MAX(unsent(socket->outgoing), socket->outgoing->corked);
}
