#include "sentry/net/socket_image.h"

#include "sentry/kernel/kernel.h"
#include "sentry/net/ping.h"

/* Counters must have room to go on. */
#define COUNTER_MAX (INT64_MAX / 2)

int socket_address_visit(struct image *image, struct socket_address *address, size_t longest)
{
    address->length = image_count(image, address->length, longest);
    image_span(image, span_make(address->storage, address->length));
    return image->error;
}

/* The guest's right to ping was checked when it made the socket. The bundle's is new. */
static int create(struct image *image, int family, int type, int protocol, struct socket **socket)
{
    struct network *network = image->kernel->network;
    bool pings = (family == AF_INET && protocol == IPPROTO_ICMP) ||
                 (family == AF_INET6 && protocol == IPPROTO_ICMPV6);
    if (pings && type == SOCK_RAW && !(image->capabilities >> CAP_NET_RAW & 1))
        return image_fail(image, -EPERM, "it has a raw socket, and the bundle lacks CAP_NET_RAW");
    int result = pings && (type == SOCK_RAW || type == SOCK_DGRAM)
                     ? ping_create_unchecked(network, family, type, socket)
                     : socket_create(network, family, type, protocol, socket);
    if (result == -ENOMEM)
        return result;
    TRY(image_require(image, result == 0, "kind of socket"));
    socket_take(*socket);
    return 0;
}

static int visit_kind(struct image *image, struct socket **socket)
{
    const struct socket *saved = *socket;
    int family = (int)image_signed(image, saved ? saved->family : 0, 0, UINT8_MAX);
    int type = (int)image_signed(image, saved ? saved->type : 0, 0, UINT8_MAX);
    int protocol = (int)image_signed(image, saved ? saved->protocol : 0, 0, UINT8_MAX);
    return image->error || saved ? image->error : create(image, family, type, protocol, socket);
}

static int visit_peer_identity(struct image *image, struct socket_identity *peer)
{
    VISIT_WITHIN(image, peer->pid, 0, INT32_MAX);
    if (image->loading)
        peer->ids = image->kernel->ids;
    return credentials_visit(image, &peer->credentials);
}

static bool could_wait_at(const struct socket *connection, const struct socket *listener)
{
    return connection && connection->ops == listener->ops && connection->state != TCP_LISTEN &&
           !socket_is_closed(connection) && !connection->file &&
           !list_is_linked(&connection->pending_link);
}

static int visit_backlog(struct image *image, struct socket *listener)
{
    VISIT_WITHIN(image, listener->backlog, 0, INT32_MAX);
    size_t count = image_count(image, listener->pending.length, SIZE_MAX);
    LIST_FOR_EACH (struct socket, connection, &listener->pending, pending_link)
        TRY(socket_visit_borrowed(image, &(struct socket *){connection}));
    for (; image->loading && count > 0; count--) {
        struct socket *connection = NULL;
        TRY(socket_visit_borrowed(image, &connection));
        TRY(image_require(image, could_wait_at(connection, listener), "backlog"));
        socket_offer(listener, connection);
    }
    return image->error;
}

static int visit_links(struct image *image, void *object)
{
    struct socket *socket = object;
    if (socket->state == TCP_LISTEN)
        TRY(visit_backlog(image, socket));
    return socket->family == AF_UNIX ? unix_visit_links(image, socket)
                                     : tcp_visit_links(image, socket);
}

static int describe_socket(struct image *image, struct socket **described)
{
    TRY(visit_kind(image, described));
    struct socket *socket = *described;
    if (!socket)
        return image_require(image, false, "socket");
    /* A Unix socket that has closed lives on as another's peer, or as a datagram's sender. */
    bool is_closed = socket_is_closed(socket);
    if (VISIT(image, is_closed) && image->loading)
        socket_close(socket);
    TRY(image_require(image, !is_closed || socket->family == AF_UNIX, "closed socket"));
    if (is_closed)
        return unix_visit(image, socket);
    VISIT(image, socket->user);
    VISIT_WITHIN(image, socket->cookie, 0, COUNTER_MAX);
    VISIT_WITHIN(image, socket->error, 0, ERESTARTSYS - 1);
    VISIT_WITHIN(image, socket->shutdown, 0, SHUT_BOTH);
    TRY(options_visit(image, socket));
    TRY(outside_visit_options(image, socket));
    TRY(visit_peer_identity(image, &socket->peer_identity));
    if (socket->family == AF_NETLINK)
        return netlink_visit(image, socket);
    if (socket->family != AF_UNIX && socket->type != SOCK_STREAM)
        return udp_visit(image, socket);
    TRY(socket->family == AF_UNIX ? unix_visit(image, socket) : tcp_visit(image, socket));
    return image_defer(image, visit_links, socket);
}

/* One that no file or listener has come to own was out of the guest's reach. */
static void close_if_unowned(struct socket *socket)
{
    if (!socket_is_closed(socket) && !socket->file && !list_is_linked(&socket->pending_link)) {
        socket_close(socket);
        rights_flush(socket->network);
    }
    socket_put(socket);
}

static int socket_visit(struct image *image, struct socket **object);
DEFINE_VISIT(socket, describe_socket, socket_take, close_if_unowned);

int socket_visit_borrowed(struct image *image, struct socket **socket)
{
    TRY(socket_visit(image, socket));
    if (image->loading && *socket)
        socket_put(*socket);
    return 0;
}

static int wake(struct image *image, void *socket)
{
    socket_wake(socket, SOCKET_CHANGED);
    return image->error;
}

/* Files get their owners in last steps that are yet to be deferred. */
static int wake_later(struct image *image, void *socket)
{
    return image_defer_to_end(image, wake, socket);
}

int socket_announce_reset(struct image *image, struct socket *socket)
{
    return image_defer_to_end(image, wake_later, socket);
}

static int describe_file(struct image *image, uint32_t flags, struct file **described)
{
    static const struct file_ops unattached;
    TRY(file_describe_unopened(image, flags, &unattached, described));
    struct file *file = *described;
    struct socket *socket = socket_of(file);
    TRY(socket_visit_borrowed(image, &socket));
    if (!image->loading)
        return 0;
    if (!socket || socket_is_closed(socket) || socket->file ||
        list_is_linked(&socket->pending_link) || (flags & O_ACCMODE) != O_RDWR ||
        file->path.mount != image->root->tree->vfs->sockets)
        return image_require(image, false, "socket's file");
    socket_attach(socket, file);
    return 0;
}

const struct file_kind socket_kind = {"socket", describe_file};

static int save_sockets(struct image *image, struct network *network)
{
    image_count(image, network->udp.receiving.length + network->sockets.length, SIZE_MAX);
    /* These come first, as the order in which they were bound decides which gets a datagram. */
    TREE_FOR_EACH (struct inet_socket, inet, &network->udp.receiving, receiving_link)
        TRY(socket_visit_borrowed(image, &(struct socket *){&inet->socket}));
    LIST_FOR_EACH (struct socket, socket, &network->sockets, network_link)
        TRY(socket_visit_borrowed(image, &(struct socket *){socket}));
    return 0;
}

static int load_sockets(struct image *image)
{
    for (size_t left = image_count(image, 0, SIZE_MAX); left > 0; left--)
        TRY(socket_visit_borrowed(image, &(struct socket *){NULL}));
    return image->error;
}

static int describe_network(struct image *image, void **object)
{
    struct network *network = *object = image->kernel->network;
    TRY(image->loading ? load_sockets(image) : save_sockets(image, network));
    VISIT_WITHIN(image, network->last_cookie, 0, COUNTER_MAX);
    VISIT_WITHIN(image, network->loopback_bytes, 0, COUNTER_MAX);
    VISIT_WITHIN(image, network->loopback_packets, 0, COUNTER_MAX);
    return image->error;
}

static void hold(void *object)
{
    struct network *network = object;
    network->is_held = true;
}

static void release(void *object)
{
    struct network *network = object;
    network->is_held = false;
    uplink_resume(network);
}

/* It is an object so that the image lets go of it, however the saving ends. */
int network_visit(struct image *image)
{
    static const struct image_type type = {"network", describe_network, hold, release};
    void *network = image->kernel->network;
    TRY(image_object(image, &type, &network));
    if (image->loading && network)
        release(network);
    return image_require(image, network, "network");
}
