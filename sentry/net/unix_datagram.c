/* The messages of Unix sockets of the types SOCK_DGRAM and SOCK_SEQPACKET. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "sentry/net/unix.h"

/* A datagram must be this much smaller than the sender's buffer. */
enum { BUFFER_RESERVE = 32 };

static bool has_buffer_room(const struct unix_socket *self)
{
    return self->unreceived * 4 <= (size_t)OPTION_OF(&self->socket, SO_SNDBUF);
}

static bool accepts(const struct unix_socket *receiver, const struct unix_socket *sender)
{
    return !receiver->peer || receiver->peer == sender;
}

/* Between two sockets that are each other's peer, only the sender's buffer sets a limit. */
static bool is_full_for(const struct unix_socket *receiver, const struct unix_socket *sender)
{
    size_t limit = (size_t)receiver->socket.network->settings.unix_queue_max;
    return receiver->peer != sender && receiver->queue.datagrams.length > limit;
}

void unix_charge_sender(struct socket *sender, struct datagram *datagram)
{
    datagram->payer = socket_take(sender);
    unix_of(sender)->unreceived += datagram->length + MESSAGE_OVERHEAD;
}

/* For a datagram that has left the receiver's queue. */
static void settle(struct unix_socket *receiver, struct datagram *datagram)
{
    OWNED(socket) payer = MOVE(datagram->payer);
    struct unix_socket *sender = unix_of(payer);
    sender->unreceived -= datagram->length + MESSAGE_OVERHEAD;
    if (sender->wants_room && has_buffer_room(sender)) {
        sender->wants_room = false;
        socket_wake(payer, SOCKET_WRITABLE);
    }
    wait_queue_wake(&receiver->room, SOCKET_WRITABLE);
}

void unix_discard_datagrams(struct unix_socket *self)
{
    while (!list_is_empty(&self->queue.datagrams)) {
        OWNED(datagram) datagram = datagram_dequeue(&self->queue);
        settle(self, datagram);
    }
}

/* What an earlier peer sent is dropped, and it is told so if it still talks to this socket. */
static void change_peer(struct unix_socket *self, struct unix_socket *peer)
{
    struct unix_socket *old = self->peer;
    if (old && old != peer && !list_is_empty(&self->queue.datagrams)) {
        unix_discard_datagrams(self);
        if (old->peer == self) {
            old->socket.error = ECONNRESET;
            socket_wake(&old->socket, POLLERR);
        }
    }
    unix_set_peer(self, peer);
    socket_wake(&self->socket, SOCKET_WRITABLE);
    wait_queue_wake(&self->room, SOCKET_WRITABLE);
}

int unix_datagram_connect(struct socket *socket, const struct socket_address *address,
                          int64_t deadline)
{
    (void)deadline;
    if (address->length >= sizeof(address->family) && address->family == AF_UNSPEC) {
        change_peer(unix_of(socket), NULL);
        return 0;
    }
    TRY(unix_bind_for_credentials(socket));
    OWNED(socket) other = NULL;
    TRY(unix_find(socket, address, &other));
    if (!accepts(unix_of(other), unix_of(socket)))
        return -EPERM;
    change_peer(unix_of(socket), unix_of(other));
    return 0;
}

static int await_buffer(struct unix_socket *self, int64_t deadline)
{
    struct socket *socket = &self->socket;
    for (;;) {
        TRY(socket_take_error(socket));
        if (socket->shutdown & SHUT_SENDING)
            return -EPIPE;
        if (self->unreceived < (size_t)OPTION_OF(socket, SO_SNDBUF))
            return 0;
        self->wants_room = true;
        TRY(socket_wait(&socket->changed, POLLOUT | POLLERR, deadline));
    }
}

static void relay_room(struct waiter *waiter, uint32_t events)
{
    struct unix_socket *self = CONTAINER_OF(waiter, struct unix_socket, relay);
    if (is_full_for(self->peer, self))
        return;
    wait_queue_remove(waiter);
    socket_wake(&self->socket, events);
}

void unix_watch_peer(struct unix_socket *self)
{
    if (!list_is_linked(&self->relay.link))
        wait_queue_add(&self->peer->room, &self->relay, POLLOUT, relay_room);
}

static int refuse_closed(struct unix_socket *self, struct unix_socket *receiver)
{
    if (self->socket.type == SOCK_SEQPACKET)
        return -EPIPE;
    if (self->peer == receiver)
        change_peer(self, NULL);
    return -ECONNREFUSED;
}

static int await_receiver(struct unix_socket *self, struct unix_socket *receiver, int64_t deadline)
{
    for (;;) {
        if (socket_is_closed(&receiver->socket))
            return refuse_closed(self, receiver);
        if (!accepts(receiver, self))
            return -EPERM;
        if (receiver->socket.shutdown & SHUT_RECEIVING)
            return -EPIPE;
        if (!is_full_for(receiver, self))
            return 0;
        if (self->peer == receiver)
            unix_watch_peer(self);
        TRY(socket_wait(&receiver->room, POLLOUT, deadline));
    }
}

static int find_receiver(struct socket *socket, const struct message *message,
                         struct socket **receiver)
{
    struct unix_socket *peer = unix_of(socket)->peer;
    if (message->address && socket->type == SOCK_DGRAM)
        return unix_find(socket, message->address, receiver);
    if (!peer)
        return -ENOTCONN;
    *receiver = socket_take(&peer->socket);
    return 0;
}

int64_t unix_datagram_send(struct socket *socket, struct message *message)
{
    struct unix_socket *self = unix_of(socket);
    size_t length = message->io->remaining;
    SCOPED_ANCILLARY(ancillary);
    TRY(ancillary_parse(socket, message, &ancillary));
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    TRY(unix_bind_for_credentials(socket));
    OWNED(socket) receiver = NULL;
    TRY(find_receiver(socket, message, &receiver));
    if (length + BUFFER_RESERVE > (size_t)OPTION_OF(socket, SO_SNDBUF))
        return -EMSGSIZE;
    TRY(await_buffer(self, message->deadline));
    OWNED(datagram) datagram = NULL;
    TRY(datagram_create((struct bytes){0}, message->io, &datagram));
    TRY(await_receiver(self, unix_of(receiver), message->deadline));

    ancillary_sign(&ancillary, socket, receiver);
    datagram->ancillary = ancillary;
    ancillary.rights = NULL;
    datagram->source = self->name;
    unix_charge_sender(socket, datagram);
    datagram_enqueue(receiver, &unix_of(receiver)->queue, MOVE(datagram), SOCKET_READABLE);
    return (int64_t)length;
}

int64_t unix_datagram_receive(struct socket *socket, struct message *message)
{
    if (socket->type == SOCK_SEQPACKET && socket->state != TCP_ESTABLISHED)
        return -ENOTCONN;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    struct arrival arrival;
    TRY(datagram_await(socket, &unix_of(socket)->queue, message, &arrival));
    OWNED(datagram) datagram = arrival.datagram;
    if (!datagram)
        return 0;
    if (!(message->flags & MSG_PEEK))
        settle(unix_of(socket), datagram);
    int64_t length = TRY(datagram_copy_out(socket, arrival, message));
    ancillary_deliver(&datagram->ancillary, socket, message);
    return length;
}

int64_t unix_datagram_measure(struct socket *socket, uint32_t command)
{
    struct unix_socket *self = unix_of(socket);
    if (command == SIOCOUTQ)
        return (int64_t)self->unreceived;
    if (command != FIONREAD)
        return -ENOTTY;
    if (socket->state == TCP_LISTEN)
        return -EINVAL;
    return (int64_t)(socket->type == SOCK_DGRAM ? datagram_queue_next_length(&self->queue)
                                                : self->queue.bytes);
}

uint32_t unix_datagram_poll(struct socket *socket)
{
    struct unix_socket *self = unix_of(socket);
    uint32_t events = datagram_events(socket, &self->queue);
    if (!has_buffer_room(self))
        self->wants_room = true;
    else if (self->peer && is_full_for(self->peer, self))
        unix_watch_peer(self);
    else if (socket->state != TCP_LISTEN)
        events |= SOCKET_WRITABLE;
    return events;
}
