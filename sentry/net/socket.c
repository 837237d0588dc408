#include "sentry/net/socket.h"

#include <linux/sockios.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "sentry/net/host_stream.h"
#include "sentry/net/inet.h"
#include "sentry/net/interfaces.h"
#include "sentry/net/netlink.h"
#include "sentry/net/rights.h"
#include "sentry/net/socket_image.h"
#include "sentry/net/unix.h"

int socket_create(struct network *network, int family, int type, int protocol,
                  struct socket **created)
{
    if (family < 0 || family >= LINUX_FAMILY_COUNT)
        return -EAFNOSUPPORT;
    if (type >= LINUX_SOCKET_TYPE_COUNT)
        return -EINVAL;
    switch (family) {
    case AF_UNIX:
        return unix_create(network, type, protocol, created);
    case AF_INET:
    case AF_INET6:
        return inet_create(network, family, type, protocol, created);
    case AF_NETLINK:
        return netlink_create(network, type, protocol, created);
    default:
        return -EAFNOSUPPORT;
    }
}

void socket_init(struct socket *socket, const struct socket_ops *ops, struct network *network,
                 int family, int type, int protocol)
{
    socket->references = REFCOUNT_ONE;
    socket->ops = ops;
    socket->network = network;
    socket->family = family;
    socket->type = type;
    socket->protocol = protocol;
    socket->cookie = ++network->last_cookie;
    socket->state = TCP_CLOSE;
    options_init(&socket->options);
    OPTION_OF(socket, SO_SNDBUF) = network->settings.send_buffer;
    OPTION_OF(socket, SO_RCVBUF) = network->settings.receive_buffer;
    list_append(&network->sockets, &socket->network_link);
}

void socket_init_child(struct socket *socket, const struct socket *listener)
{
    socket_init(socket, listener->ops, listener->network, listener->family, listener->type,
                listener->protocol);
    socket->user = listener->user;
}

struct socket *socket_take(struct socket *socket)
{
    refcount_take(&socket->references);
    return socket;
}

void socket_put(struct socket *socket)
{
    if (refcount_drop(&socket->references))
        heap_free(socket);
}

void socket_close(struct socket *socket)
{
    socket->file = NULL;
    list_remove(&socket->network_link);
    socket->ops->close(socket);
    if (socket->peer_identity.credentials)
        credentials_put(MOVE(socket->peer_identity.credentials));
    socket_put(socket);
}

static int64_t deadline_of(const struct socket *socket, int64_t timeout, uint32_t flags)
{
    if (flags & MSG_DONTWAIT || socket->file->flags & O_NONBLOCK || timeout == 0)
        return AT_ONCE;
    return timeout == NEVER ? NEVER : caller_deadline_after(timeout);
}

int socket_wait(struct wait_queue *queue, uint32_t events, int64_t deadline)
{
    if (deadline == AT_ONCE)
        return -EAGAIN;
    int result = wait_on(queue, events, deadline);
    if (result == -ETIMEDOUT)
        return -EAGAIN;
    return result == -ERESTARTSYS && deadline != NEVER ? -EINTR : result;
}

int socket_connect_to(struct socket *socket, const struct socket_address *address)
{
    int64_t deadline = deadline_of(socket, socket->options.send_timeout, 0);
    int result = SOCKET_CALL(socket, connect, address, deadline);
    rights_flush(socket->network);
    return result;
}

int socket_start_listening(struct socket *socket, int backlog)
{
    socket->backlog = MIN((uint32_t)backlog, (uint32_t)socket->network->settings.backlog_max);
    return SOCKET_CALL(socket, listen);
}

void socket_offer(struct socket *listener, struct socket *connection)
{
    list_append(&listener->pending, &connection->pending_link);
    socket_wake(listener, SOCKET_READABLE);
}

int socket_accept(struct socket *listener, struct socket **accepted)
{
    if (!listener->ops->listen)
        return -EOPNOTSUPP;
    int64_t deadline = deadline_of(listener, listener->options.receive_timeout, 0);
    SCOPED_PLACE(place);
    while (list_is_empty(&listener->pending)) {
        if (listener->state != TCP_LISTEN || listener->shutdown & SHUT_RECEIVING)
            return -EINVAL;
        TRY(socket_wait(line_up(&place, &listener->receive_line, &listener->changed), POLLIN,
                        deadline));
    }
    *accepted = LIST_POP(&listener->pending, struct socket, pending_link);
    listener->ops->accepted(listener);
    return 0;
}

int64_t socket_send_message(struct socket *socket, struct message *message)
{
    message->deadline = deadline_of(socket, socket->options.send_timeout, message->flags);
    bool is_resumed = message->io->moved;
    int64_t result = SOCKET_CALL(socket, send, message);
    if (result == -EPIPE && !is_resumed && socket->type == SOCK_STREAM &&
        !(message->flags & MSG_NOSIGNAL))
        caller_raise(SIGPIPE);
    rights_flush(socket->network);
    return result;
}

int64_t socket_receive_message(struct socket *socket, struct message *message)
{
    message->deadline = deadline_of(socket, socket->options.receive_timeout, message->flags);
    int64_t result = SOCKET_CALL(socket, receive, message);
    rights_flush(socket->network);
    return result;
}

size_t socket_wanted_bytes(const struct socket *socket, const struct message *message)
{
    size_t low_mark = (size_t)OPTION_OF(socket, SO_RCVLOWAT);
    return message->flags & MSG_WAITALL ? SIZE_MAX : low_mark - MIN(message->io->moved, low_mark);
}

void socket_move_peek_offset(struct socket *socket, const struct message *message, size_t length)
{
    int64_t offset = OPTION_OF(socket, SO_PEEK_OFF);
    if (offset < 0)
        return;
    offset += message->flags & MSG_PEEK ? (int64_t)length : -(int64_t)length;
    OPTION_OF(socket, SO_PEEK_OFF) = (int32_t)MIN(MAX(offset, 0), INT32_MAX);
}

uint32_t socket_common_events(const struct socket *socket)
{
    uint32_t events = socket->error ? POLLERR : 0;
    if (socket->shutdown & SHUT_RECEIVING)
        events |= SOCKET_READABLE | POLLRDHUP;
    if (socket->shutdown == SHUT_BOTH || (socket->state == TCP_CLOSE && socket->ops->listen))
        events |= POLLHUP;
    if (!list_is_empty(&socket->pending))
        events |= SOCKET_READABLE;
    return events;
}

static int64_t read_socket(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct message message = {.io = io, .flags = flags & IO_NONBLOCK ? MSG_DONTWAIT : 0};
    return io->remaining ? socket_receive_message(file->data, &message) : 0;
}

static int64_t write_socket(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct message message = {.io = io, .flags = flags & IO_NONBLOCK ? MSG_DONTWAIT : 0};
    return socket_send_message(file->data, &message);
}

static uint32_t poll_socket(struct file *file, uint32_t events)
{
    (void)events;
    struct socket *socket = file->data;
    return socket->ops->poll(socket);
}

static struct wait_queue *socket_queue(struct file *file)
{
    struct socket *socket = file->data;
    host_stream_watch(socket);
    return &socket->changed;
}

static int64_t control_socket(struct file *file, uint32_t command, uaddr argument)
{
    struct socket *socket = file->data;
    if (command != FIONREAD && command != SIOCOUTQ && command != SIOCOUTQNSD &&
        command != SIOCATMARK)
        return interface_ioctl(socket->network, socket->family, command, argument);
    if (!socket->ops->measure)
        return -ENOTTY;
    int32_t value = (int32_t)MIN(TRY(socket->ops->measure(socket, command)), INT32_MAX);
    return COPY_OUT(argument, value);
}

static void release_socket(struct file *file)
{
    struct socket *socket = file->data;
    struct network *network = socket->network;
    bool carries_files = socket->family == AF_UNIX;
    socket_close(socket);
    if (carries_files)
        rights_note_close(network);
}

static const struct file_ops socket_file_ops = {
    .kind = &socket_kind,
    .read = read_socket,
    .write = write_socket,
    .poll = poll_socket,
    .queue = socket_queue,
    .ioctl = control_socket,
    .release = release_socket,
};

int socket_open(struct socket *socket, struct vfs *vfs, bool nonblocking, struct file **file)
{
    struct network *network = socket->network;
    OWNED(inode) inode = inode_create_pathless(vfs->sockets, S_IFSOCK | 0777);
    uint32_t flags = O_RDWR | (nonblocking ? O_NONBLOCK : 0);
    int result =
        inode ? file_create_pathless(vfs->sockets, inode, &socket_file_ops, socket, flags, file)
              : -ENOMEM;
    if (result < 0) {
        socket_close(socket);
        rights_flush(network);
        return result;
    }
    socket->file = *file;
    socket->user = inode->attributes.user;
    return 0;
}

void socket_attach(struct socket *socket, struct file *file)
{
    file->ops = &socket_file_ops;
    file->data = socket;
    socket->file = file;
}

struct socket *socket_of(const struct file *file)
{
    return file->ops == &socket_file_ops ? file->data : NULL;
}
