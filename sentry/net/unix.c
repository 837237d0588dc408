#include "sentry/net/unix.h"

#include "sentry/kernel/task.h"
#include "sentry/net/host_stream.h"
#include "sentry/net/stream.h"

void unix_set_peer(struct unix_socket *self, struct unix_socket *peer)
{
    struct unix_socket *old = self->peer;
    wait_queue_remove(&self->relay);
    self->peer = peer ? unix_of(socket_take(&peer->socket)) : NULL;
    self->socket.state = peer ? TCP_ESTABLISHED : TCP_CLOSE;
    if (old)
        socket_put(&old->socket);
}

static void set_peer_identity(struct socket *socket, struct socket_identity identity)
{
    struct credentials *old = socket->peer_identity.credentials;
    socket->peer_identity = (struct socket_identity){identity.pid, identity.ids,
                                                     credentials_take(identity.credentials)};
    if (old)
        credentials_put(old);
}

static struct socket_identity callers_identity(void)
{
    struct task *task = task_current_or_null();
    return (struct socket_identity){task ? task->process->pid : 0, task ? task->kernel->ids : NULL,
                                    credentials_current()};
}

static int pair(struct socket *first, struct socket *second)
{
    if (first->type == SOCK_STREAM)
        TRY(stream_connect(first, second));
    unix_set_peer(unix_of(first), unix_of(second));
    unix_set_peer(unix_of(second), unix_of(first));
    set_peer_identity(first, callers_identity());
    set_peer_identity(second, callers_identity());
    return 0;
}

static void announce_room(struct socket *socket)
{
    wait_queue_wake(&unix_of(socket)->room, SOCKET_WRITABLE);
    outside_offer_room(socket);
}

static int start_listening(struct socket *socket)
{
    SCOPED_LOCK(&unix_of(socket)->binding);
    if (!unix_of(socket)->name.length || socket->state == TCP_ESTABLISHED)
        return -EINVAL;
    socket->state = TCP_LISTEN;
    set_peer_identity(socket, callers_identity());
    announce_room(socket);
    return outside_listen(socket);
}

static int join_listener(struct socket *socket, struct socket *listener)
{
    if (socket->state != TCP_CLOSE)
        return socket->state == TCP_ESTABLISHED ? -EISCONN : -EINVAL;
    if (unix_of(socket)->binding.held && outside_exists(&socket->outside))
        return -EALREADY;
    struct unix_socket *child = NEW(struct unix_socket);
    if (!child)
        return -ENOMEM;
    socket_init_child(&child->socket, listener);
    OPTION_OF(&child->socket, SO_PASSCRED) = OPTION_OF(listener, SO_PASSCRED);
    child->name = unix_of(listener)->name;
    int result = pair(socket, &child->socket);
    if (result < 0) {
        socket_close(&child->socket);
        return result;
    }
    set_peer_identity(socket, listener->peer_identity);
    socket_offer(listener, &child->socket);
    socket_wake(socket, SOCKET_WRITABLE);
    return 0;
}

static int connect_to_listener(struct socket *socket, const struct socket_address *address,
                               int64_t deadline)
{
    TRY(unix_bind_for_credentials(socket));
    for (;;) {
        OWNED(socket) listener = NULL;
        int result = unix_find(socket, address, &listener);
        if (result == -ECONNREFUSED)
            return unix_connect_outside(socket, address);
        TRY(result);
        if (listener->state != TCP_LISTEN || listener->shutdown & SHUT_RECEIVING)
            return -ECONNREFUSED;
        if (!socket_backlog_is_full(listener))
            return join_listener(socket, listener);
        TRY(socket_wait(&unix_of(listener)->room, POLLOUT, deadline));
    }
}

static void stop(struct socket *socket, uint32_t directions)
{
    socket->shutdown |= directions;
    socket_wake(socket, SOCKET_CHANGED);
    announce_room(socket);
}

static int shut_down(struct socket *socket, uint32_t directions)
{
    if (host_stream_exists(socket))
        return host_stream_shut_down(socket, directions);
    struct unix_socket *peer = unix_of(socket)->peer;
    stop(socket, directions);
    if (peer && socket->type != SOCK_DGRAM)
        stop(&peer->socket, (directions & SHUT_RECEIVING ? SHUT_SENDING : 0) |
                                (directions & SHUT_SENDING ? SHUT_RECEIVING : 0));
    return 0;
}

static void close_unix(struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    bool unread = socket->incoming ? socket->incoming->bytes.length : self->queue.datagrams.length;
    if (self->peer && socket->type != SOCK_DGRAM && unread)
        self->peer->socket.error = ECONNRESET;
    outside_close(socket, false);
    unix_unbind(self);
    stream_disconnect(socket);
    unix_discard_datagrams(self);
    shut_down(socket, SHUT_BOTH);
    unix_set_peer(self, NULL);
    while (!list_is_empty(&socket->pending)) {
        struct socket *child = LIST_POP(&socket->pending, struct socket, pending_link);
        if (unix_of(child)->peer)
            unix_of(child)->peer->socket.error = ECONNRESET;
        socket_close(child);
    }
}

static int64_t send_stream(struct socket *socket, struct message *message)
{
    SCOPED_ANCILLARY(ancillary);
    TRY(ancillary_parse(socket, message, &ancillary));
    if (message->flags & MSG_OOB && !message->io->remaining)
        return -EOPNOTSUPP;
    if (message->address)
        return socket->state == TCP_ESTABLISHED ? -EISCONN : -EOPNOTSUPP;
    if (socket->state != TCP_ESTABLISHED)
        return -ENOTCONN;
    if (socket->shutdown & SHUT_SENDING)
        return -EPIPE;
    if (host_stream_exists(socket))
        return ancillary.rights ? -EOPNOTSUPP : host_stream_send(socket, message);
    return stream_send(socket, message, &ancillary);
}

static int64_t receive_stream(struct socket *socket, struct message *message)
{
    if (socket->state != TCP_ESTABLISHED)
        return -EINVAL;
    if (host_stream_exists(socket))
        return host_stream_receive(socket, message);
    int64_t length = TRY(stream_receive(socket, message));
    if (length && message->address)
        *message->address = unix_of(socket)->peer->name;
    return length;
}

static const struct socket_ops stream_ops = {
    .bind = unix_bind,
    .connect = connect_to_listener,
    .send = send_stream,
    .receive = receive_stream,
    .listen = start_listening,
    .accepted = announce_room,
    .pair = pair,
    .shutdown = shut_down,
    .name = unix_name,
    .peer_name = unix_peer_name,
    .measure = stream_measure,
    .poll = stream_poll,
    .close = close_unix,
};

static const struct socket_ops sequenced_ops = {
    .bind = unix_bind,
    .connect = connect_to_listener,
    .send = unix_datagram_send,
    .receive = unix_datagram_receive,
    .listen = start_listening,
    .accepted = announce_room,
    .pair = pair,
    .shutdown = shut_down,
    .name = unix_name,
    .peer_name = unix_peer_name,
    .measure = unix_datagram_measure,
    .poll = unix_datagram_poll,
    .close = close_unix,
};

static const struct socket_ops datagram_ops = {
    .bind = unix_bind,
    .connect = unix_datagram_connect,
    .send = unix_datagram_send,
    .receive = unix_datagram_receive,
    .pair = pair,
    .shutdown = shut_down,
    .name = unix_name,
    .peer_name = unix_peer_name,
    .measure = unix_datagram_measure,
    .poll = unix_datagram_poll,
    .close = close_unix,
};

int unix_create(struct network *network, int type, int protocol, struct socket **created)
{
    static const struct socket_ops *const by_type[LINUX_SOCKET_TYPE_COUNT] = {
        [SOCK_STREAM] = &stream_ops,
        [SOCK_SEQPACKET] = &sequenced_ops,
        [SOCK_DGRAM] = &datagram_ops,
    };
    if (protocol && protocol != AF_UNIX)
        return -EPROTONOSUPPORT;
    if (type == SOCK_RAW)
        type = SOCK_DGRAM;
    if (!by_type[type])
        return -ESOCKTNOSUPPORT;
    struct unix_socket *self = NEW(struct unix_socket);
    if (!self)
        return -ENOMEM;
    socket_init(&self->socket, by_type[type], network, AF_UNIX, type, 0);
    *created = &self->socket;
    return 0;
}
