/*
 * One direction of a connection between two stream sockets, Unix or TCP. The writer adds straight
 * to the queue that the reader takes from; its own buffer size sets how much may wait there.
 */
#pragma once

#include "platform/sched/timer.h"
#include "sentry/fs/pipe/byte_queue.h"
#include "sentry/net/control.h"

/* The most that one TCP segment holds on loopback; corking holds back less than this. */
enum { STREAM_SEGMENT_MAX = 65483 };

/* A range of the stream that is more than plain bytes. Only the reader removes one. */
struct mark {
    struct list_link link;
    uint64_t start, end;
    struct ancillary ancillary;
    bool taken; /* an urgent byte that has been read out of band */
};

struct stream {
    struct refcount references;
    struct socket *writer, *reader; /* not owned; NULL once that end has left */
    bool is_tcp;
    bool finished;     /* TCP's FIN has arrived */
    bool writer_waits; /* to hear of room */
    struct byte_queue bytes;
    struct list marks;
    struct mark *urgent; /* the last urgent byte, until the reader passes it */
    size_t corked;       /* bytes at the end that the reader cannot see yet */
    struct timer cork_timer;
};

/* Joins two sockets that have no streams. */
int stream_connect(struct socket *first, struct socket *second);

/* For a restore: gives it streams whose other end has left; and joins two such sockets. */
int stream_connect_to_nobody(struct socket *socket);
void stream_rejoin(struct socket *first, struct socket *second);

/* Takes the socket off its streams, if it has any, and drops what it has not read. */
void stream_disconnect(struct socket *socket);

/* The other end, while it is on the connection. */
static inline struct socket *stream_peer(const struct socket *socket)
{
    return socket->outgoing ? socket->outgoing->reader : NULL;
}

/* Both wait as the message allows, for a TCP connection in progress too. */
int64_t stream_send(struct socket *socket, struct message *message, struct ancillary *ancillary);
int64_t stream_receive(struct socket *socket, struct message *message);

/* Holds back `length` more bytes at the end, until the first bytes' deadline. */
void stream_cork(struct stream *stream, size_t length, int64_t deadline);

/* Lets the reader see what was held back. Accepts NULL. */
void stream_uncork(struct stream *stream);

/* For socket_ops. */
uint32_t stream_poll(struct socket *socket);
int64_t stream_measure(struct socket *socket, uint32_t command);

/* The rest is shared by the two halves of the implementation. */
struct stream *stream_take(struct stream *stream);
void stream_put(struct stream *stream);
DEFINE_OWNED(stream, stream_put);

/* Removes bytes and their marks, and tells the writer if it waits. */
void stream_consume(struct stream *stream, size_t length);

static inline size_t stream_visible(const struct stream *stream)
{
    return stream->bytes.length - stream->corked;
}

/* Whether a read that meets this mark passes over it. */
static inline bool stream_skips(const struct stream *stream, const struct mark *mark)
{
    return mark->taken || (mark == stream->urgent && !OPTION_OF(stream->reader, SO_OOBINLINE));
}
