/* TCP, UDP and ping in a checkpoint. */
#include "sentry/net/host_stream.h"
#include "sentry/net/ping.h"
#include "sentry/net/socket_image.h"
#include "sentry/net/tcp.h"

void endpoint_visit(struct image *image, struct endpoint *endpoint)
{
    VISIT_ABI(image, endpoint->address);
    VISIT(image, endpoint->port);
}

static int visit_inet(struct image *image, struct inet_socket *self)
{
    endpoint_visit(image, &self->local);
    endpoint_visit(image, &self->remote);
    VISIT(image, self->address_chosen);
    VISIT(image, self->port_chosen);
    VISIT(image, self->bound_by_guest);
    VISIT(image, self->scope);
    VISIT_WITHIN(image, self->multicast_interface, 0, INT32_MAX);
    VISIT_ABI(image, self->multicast_source);
    bool has_port = tree_is_linked(&self->bound_link);
    VISIT(image, has_port);
    TRY(image_require(image, has_port ? self->local.port : self->socket.state != TCP_LISTEN,
                      "port"));
    if (image->loading && has_port)
        inet_resume_port(self);
    return 0;
}

/* An IPv6 address has all of its groups. */
static int check_binding(struct image *image, const struct inet_socket *self, int result)
{
    if (result >= 0)
        return 0;
    const uint8_t *bytes = self->local.address.bytes;
    SCOPED_TEXT(address);
    if (ip_is_four(self->local.address))
        text_printf(&address, "%u.%u.%u.%u", bytes[12], bytes[13], bytes[14], bytes[15]);
    else if (ip_is_any(self->local.address) || ip_is_local(self->local.address))
        text_printf(&address, "[::%s]", bytes[15] ? "1" : "");
    else
        for (size_t index = 0; index < 16; index += 2)
            text_printf(&address, "%s%x%s", index ? ":" : "[", bytes[index] << 8 | bytes[index + 1],
                        index == 14 ? "]" : "");
    const char *protocol = ping_is_socket(&self->socket)      ? "ping"
                           : self->socket.type == SOCK_STREAM ? "TCP"
                                                              : "UDP";
    return image_check(image, result, "cannot bind the %s socket %s:%u again", protocol,
                       address.data ?: "", self->local.port);
}

/* For a socket that would keep its port to listen or receive on, now or after a disconnect. */
static int check_port_is_allowed(struct image *image, const struct inet_socket *self)
{
    bool is_privileged = tree_is_linked(&self->bound_link) && !ping_is_socket(&self->socket) &&
                         self->local.port < self->socket.network->settings.unprivileged_port;
    bool is_denied =
        image->loading && is_privileged && !(image->capabilities >> CAP_NET_BIND_SERVICE & 1);
    return check_binding(image, self, is_denied ? -EACCES : 0);
}

static int listen_again(struct image *image, void *object)
{
    struct inet_socket *self = object;
    return check_binding(image, self, outside_listen(&self->socket));
}

/* All are bound before any listens, as a listener keeps even SO_REUSEADDR off its port. */
static int bind_again(struct image *image, void *object)
{
    struct inet_socket *self = object;
    bool listens = self->socket.state == TCP_LISTEN;
    int result = inet_reserve_same_port(self);
    /* Nobody counts on a port that a send chose, and the next send out takes another. */
    if (result == -EADDRINUSE && !listens && !self->bound_by_guest)
        return 0;
    TRY(check_binding(image, self, result));
    return listens ? image_defer_to_end(image, listen_again, self) : 0;
}

static int defer_binding(struct image *image, struct inet_socket *self)
{
    bool has_port = tree_is_linked(&self->bound_link);
    return image->loading && has_port ? image_defer_to_end(image, bind_again, self) : image->error;
}

static bool is_consistent(const struct tcp_socket *self)
{
    const struct socket *socket = &self->inet.socket;
    if (self->attempt == NO_ATTEMPT)
        return !socket->incoming && (socket->state == TCP_CLOSE || socket->state == TCP_LISTEN);
    if (socket->state == TCP_ESTABLISHED || socket->state == TCP_CLOSE_WAIT ||
        socket->state == TCP_FIN_WAIT2)
        return socket->incoming;
    return socket->state == TCP_CLOSE || (socket->state == TCP_SYN_SENT && !socket->incoming);
}

int tcp_visit(struct image *image, struct socket *socket)
{
    struct tcp_socket *self = tcp_of(socket);
    bool leads_outside = host_stream_exists(socket) ||
                         (socket->state == TCP_SYN_SENT && outside_exists(&socket->outside));
    VISIT(image, leads_outside);
    VISIT_WITHIN(image, self->attempt, NO_ATTEMPT, ATTEMPT_SUCCEEDED);
    TRY(stream_visit(image, socket));
    if (!leads_outside)
        VISIT_WITHIN(image, socket->state, 0, TCP_CLOSING);
    if (image->loading && image_require(image, is_consistent(self), "state of TCP") < 0)
        socket->state = TCP_CLOSE;
    TRY(visit_inet(image, &self->inet));
    if (self->attempt == NO_ATTEMPT || self->inet.port_chosen)
        TRY(check_port_is_allowed(image, &self->inet));
    if (image->loading && leads_outside) {
        tcp_finish(socket, ECONNRESET);
        return socket_announce_reset(image, socket);
    }
    return self->attempt == NO_ATTEMPT ? defer_binding(image, &self->inet) : 0;
}

static int visit_knocker(struct image *image, struct tcp_socket *listener, struct socket *knocker)
{
    TRY(socket_visit_borrowed(image, &knocker));
    if (!knocker || knocker->ops != listener->inet.socket.ops || knocker->state != TCP_SYN_SENT)
        return image_require(image, false, "connection in progress");
    struct tcp_socket *self = tcp_of(knocker);
    int64_t deadline = image_signed(image, (int64_t)self->connect_timer.link.key, 0, INT64_MAX);
    if (!image->loading)
        return image->error;
    TRY(image_require(image,
                      knocker->state == TCP_SYN_SENT && !list_is_linked(&self->knocking_link),
                      "connection in progress"));
    tcp_await_room(self, listener, deadline);
    return 0;
}

int tcp_visit_links(struct image *image, struct socket *socket)
{
    struct tcp_socket *self = tcp_of(socket);
    if (socket->state != TCP_LISTEN)
        return stream_visit_links(image, socket);
    size_t count = image_count(image, self->knocking.length, SIZE_MAX);
    LIST_FOR_EACH (struct tcp_socket, knocker, &self->knocking, knocking_link)
        TRY(visit_knocker(image, self, &knocker->inet.socket));
    for (; image->loading && count > 0; count--)
        TRY(visit_knocker(image, self, NULL));
    return image->error;
}

int udp_visit(struct image *image, struct socket *socket)
{
    struct udp_socket *self = udp_of(socket);
    bool is_connected = socket->state == TCP_ESTABLISHED;
    socket->state = VISIT(image, is_connected) ? TCP_ESTABLISHED : TCP_CLOSE;
    TRY(visit_inet(image, &self->inet));
    TRY(check_port_is_allowed(image, &self->inet));
    TRY(inet_visit_memberships(image, &self->inet));
    VISIT(image, self->drops);
    VISIT(image, self->raw_identifier);
    TRY(datagram_queue_visit(image, socket, &self->queue));
    TRY(datagram_queue_visit(image, socket, &self->errors));
    bool is_corked = self->corked;
    if (VISIT(image, is_corked))
        TRY(datagram_visit(image, socket, &self->corked));
    TRY(image_require(image, !self->corked || self->corked->length <= NETWORK_PAYLOAD_MAX,
                      "datagram"));
    bool is_known_outside = outside_exists(&socket->outside) || self->inet.bound_by_guest;
    return VISIT(image, is_known_outside) ? defer_binding(image, &self->inet) : image->error;
}
