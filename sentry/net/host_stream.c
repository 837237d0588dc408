#include "sentry/net/host_stream.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "platform/base/syscall.h"
#include "sentry/fs/bounce.h"

enum { WATCHED = SOCKET_READABLE | SOCKET_WRITABLE | POLLPRI | POLLRDHUP };

/* Larger than a fiber's stack has room for, since each piece costs two host calls. */
enum { TRANSIT_BYTES = 256 * 1024, SPARE_TRANSITS_MAX = 4 };

struct transit {
    struct list_link link;
    struct network *network;
    uint8_t bytes[TRANSIT_BYTES];
};

/* Gives NULL if the stack's buffer is enough, or must be. */
static struct transit *transit_take(struct network *network, size_t wanted)
{
    if (wanted <= BOUNCE_BYTES)
        return NULL;
    struct transit *transit =
        LIST_POP(&network->spare_transits, struct transit, link) ?: NEW_ARRAY(struct transit, 1);
    if (transit)
        transit->network = network;
    return transit;
}

static void transit_put(struct transit *transit)
{
    struct list *spares = &transit->network->spare_transits;
    if (spares->length < SPARE_TRANSITS_MAX)
        list_prepend(spares, &transit->link);
    else
        heap_free(transit);
}
DEFINE_OWNED(transit, transit_put);

static void note_change(struct watch *watch, uint32_t events)
{
    struct socket *socket = CONTAINER_OF(watch, struct socket, outside.watch);
    socket->outside.changes++;
    /* Else each packet would wake a worker, while the guest is busy reading the ones before. */
    if (list_is_empty(&socket->changed.waiters))
        watch_stop(watch);
    socket_wake(socket, events);
}

void host_stream_watch(struct socket *socket)
{
    struct outside *outside = &socket->outside;
    if (outside->stream && !tree_is_linked(&outside->watch.link) &&
        watch_start(&outside->watch, outside->stream->fd, WATCHED, note_change) < 0)
        socket->error = ENOBUFS;
}

int host_stream_start(struct socket *socket, struct notice *notice)
{
    struct outside *outside = &socket->outside;
    if (notice->message.error)
        return -(int)notice->message.error;
    if (notice->fd < 0)
        return -ENFILE;
    OWNED(host_file) stream = host_file_adopt(notice->fd);
    notice->fd = -1;
    if (!stream)
        return -ENOBUFS;
    TRY(watch_start(&outside->watch, stream->fd, WATCHED, note_change));
    outside->stream = MOVE(stream);
    outside->is_tcp = socket->family != AF_UNIX && notice->message.number != NETWORK_NOT_TCP;
    socket->state = TCP_ESTABLISHED;
    socket_wake(socket, SOCKET_WRITABLE);
    return 0;
}

void host_stream_stop(struct socket *socket)
{
    watch_stop(&socket->outside.watch);
    if (socket->outside.stream)
        host_file_put(MOVE(socket->outside.stream));
}

/* The attempt released the kernel lock, so the change may have come already. */
static int await_change(struct socket *socket, const struct host_file *stream, uint64_t seen,
                        uint32_t events, int64_t deadline)
{
    if (socket->outside.stream != stream)
        return -ECONNRESET;
    if (socket->outside.changes != seen)
        return 0;
    host_stream_watch(socket);
    TRY(socket_take_error(socket));
    return socket_wait(&socket->changed, events | POLLERR | POLLHUP, deadline);
}

/* Sends some of the piece, waiting as the message allows. */
static int64_t send_some(struct socket *socket, const struct host_file *stream, struct bytes piece,
                         uint32_t flags, int64_t deadline)
{
    for (;;) {
        uint64_t seen = socket->outside.changes;
        int64_t count = HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_sendto, stream->fd, piece.data,
                                                           piece.length, flags | MSG_NOSIGNAL));
        if (count != -EAGAIN)
            return count;
        TRY(await_change(socket, stream, seen, POLLOUT, deadline));
    }
}

int64_t host_stream_send(struct socket *socket, struct message *message)
{
    OWNED(host_file) stream = host_file_take(socket->outside.stream);
    struct uio *io = message->io;
    BOUNCE_BUFFER(small);
    OWNED(transit) large = transit_take(socket->network, io->remaining);
    struct span buffer = large ? SPAN_OF(large->bytes) : small;
    TRY(socket_take_error(socket));
    size_t total = 0;
    do {
        struct bytes rest;
        int64_t result = uio_view(io, buffer, &rest);
        if (result < 0)
            return moved_or_error(total, result);
        uint32_t flags = io->remaining ? 0 : message->flags & (MSG_MORE | MSG_OOB);
        do {
            result = send_some(socket, stream, rest, flags, message->deadline);
            if (result < 0) {
                uio_rewind(io, rest.length);
                return moved_or_error(total, result);
            }
            total += (size_t)result;
            rest = bytes_after(rest, (size_t)result);
        } while (rest.length);
    } while (io->remaining);
    return (int64_t)total;
}

static int64_t receive_some(const struct host_file *stream, struct span to, struct message *message)
{
    struct iovec part = {to.data, to.length};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    uint32_t flags = message->flags & (MSG_PEEK | MSG_OOB);
    int64_t count =
        TRY(HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_recvmsg, stream->fd, &header, flags)));
    message->result_flags |= header.msg_flags & MSG_OOB;
    return count;
}

static int64_t deliver(const struct socket *socket, struct message *message, struct bytes bytes)
{
    if (socket->family == AF_UNIX || !(message->flags & MSG_TRUNC))
        return uio_put_late(message->io, bytes) == (int64_t)bytes.length ? 0 : -EFAULT;
    uio_skip(message->io, bytes.length);
    return 0;
}

int64_t host_stream_receive(struct socket *socket, struct message *message)
{
    OWNED(host_file) stream = host_file_take(socket->outside.stream);
    struct uio *io = message->io;
    bool once = message->flags & (MSG_PEEK | MSG_OOB);
    size_t enough = socket_wanted_bytes(socket, message);
    BOUNCE_BUFFER(small);
    OWNED(transit) large = transit_take(socket->network, io->remaining);
    struct span buffer = large ? SPAN_OF(large->bytes) : small;
    TRY(socket_take_error(socket));
    for (size_t total = 0;;) {
        uint64_t seen = socket->outside.changes;
        struct span room = uio_room(io, buffer);
        int64_t count = receive_some(stream, room, message);
        int64_t result = count;
        if (count == -EAGAIN && total < enough && !(message->flags & MSG_OOB))
            result = await_change(socket, stream, seen, POLLIN, message->deadline);
        else if (count > 0)
            result = deliver(socket, message, bytes_make(room.data, (size_t)count));
        /* The host has given up its error, which the next call must get. */
        if (total && count < 0 && count != -EAGAIN)
            socket->error = (int)-count;
        if (result < 0 || count == 0)
            return moved_or_error(total, result);
        total += (size_t)MAX(count, 0);
        if (count > 0 &&
            (once || !io->remaining || ((size_t)count < room.length && total >= enough)))
            return (int64_t)total;
    }
}

int host_stream_shut_down(struct socket *socket, uint32_t directions)
{
    int how = directions == SHUT_BOTH ? SHUT_RDWR : directions == SHUT_SENDING ? SHUT_WR : SHUT_RD;
    return (int)HOST_SYSCALL(SYS_shutdown, socket->outside.stream->fd, how);
}

bool host_stream_describe(const struct socket *socket, struct linux_tcp_info *info)
{
    socklen_t length = sizeof(*info);
    return host_stream_exists(socket) && socket->outside.is_tcp &&
           HOST_SYSCALL(SYS_getsockopt, socket->outside.stream->fd, SOL_TCP, TCP_INFO, info,
                        &length) == 0;
}

int64_t host_stream_measure(struct socket *socket, uint32_t command)
{
    int unread = 0;
    if (command == FIONREAD)
        return HOST_SYSCALL(SYS_ioctl, socket->outside.stream->fd, FIONREAD, &unread) ?: unread;
    struct linux_tcp_info info = {0};
    if (command == SIOCATMARK || !host_stream_describe(socket, &info))
        return 0;
    uint64_t sent = info.bytes_sent - info.bytes_retransmitted;
    bool in_flight = command == SIOCOUTQ && info.unacknowledged;
    return info.bytes_not_sent +
           (in_flight ? MAX((int64_t)(sent - info.bytes_acknowledged), INT64_C(1)) : 0);
}

uint32_t host_stream_poll(struct socket *socket)
{
    struct pollfd entry = {.fd = socket->outside.stream->fd, .events = WATCHED};
    while (HOST_SYSCALL(SYS_ppoll, &entry, 1, &(struct timespec){0}, NULL, 0) == -EINTR)
        continue;
    return (uint16_t)entry.revents | (socket->error ? POLLERR : 0);
}

int host_stream_take_error(struct socket *socket)
{
    int error = 0;
    socklen_t length = sizeof(error);
    if (host_stream_exists(socket))
        HOST_SYSCALL(SYS_getsockopt, socket->outside.stream->fd, SOL_SOCKET, SO_ERROR, &error,
                     &length);
    return -error;
}
