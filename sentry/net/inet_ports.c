/* Who may have a port, and who gets what is sent to it. */
#include "sentry/net/ping.h"
#include "sentry/net/tcp.h"

/* How many ephemeral ports in a row the host may turn out to be using. */
enum { RESERVATION_TRIES = 1024 };

static struct ports *ports_of(const struct inet_socket *self)
{
    struct network *network = self->socket.network;
    if (ping_is_socket(&self->socket))
        return &network->ping;
    return self->socket.type == SOCK_STREAM ? &network->tcp : &network->udp;
}

/* The members of a tree with this port, starting from NULL. */
static struct tree_link *next_on_port(struct tree *tree, struct tree_link *after, uint16_t port)
{
    struct tree_link *link = after ? tree_next(after) : tree_at_or_above(tree, port);
    return link && link->key == port ? link : NULL;
}

static struct inet_socket *next_bound(struct ports *ports, struct inet_socket *after, uint16_t port)
{
    return LINK_OWNER(next_on_port(&ports->bound, after ? &after->bound_link : NULL, port),
                      struct inet_socket, bound_link);
}

static bool covers(const struct inet_socket *self, struct ip_address address)
{
    struct ip_address own = self->local.address;
    if (!ip_is_any(own))
        return ip_equal(own, address);
    return ip_family(own) == ip_family(address) ||
           (!ip_is_four(own) && !OPTION_OF(&self->socket, IPV6_V6ONLY));
}

static bool conflict(const struct inet_socket *self, const struct inet_socket *other)
{
    const struct socket *mine = &self->socket;
    const struct socket *theirs = &other->socket;
    if (!covers(self, other->local.address) && !covers(other, self->local.address))
        return false;
    if (OPTION_OF(mine, SO_REUSEADDR) && OPTION_OF(theirs, SO_REUSEADDR) &&
        theirs->state != TCP_LISTEN)
        return false;
    return !OPTION_OF(mine, SO_REUSEPORT) || !OPTION_OF(theirs, SO_REUSEPORT) ||
           mine->user != theirs->user;
}

static int check_port(const struct inet_socket *self, uint16_t port)
{
    for (struct inet_socket *other = NULL; (other = next_bound(ports_of(self), other, port));) {
        if (other != self && conflict(self, other))
            return -EADDRINUSE;
    }
    return 0;
}

static int find_ephemeral(const struct inet_socket *self)
{
    const int32_t *range = self->socket.network->settings.ephemeral_ports;
    struct ports *ports = ports_of(self);
    uint32_t count = (uint32_t)(range[1] - range[0] + 1);
    for (uint32_t tried = 0; tried < count; tried++) {
        int port = range[0] + (int)(ports->next_ephemeral++ % count);
        if (!tree_find(&ports->bound, (uint64_t)port))
            return port;
    }
    return -EADDRINUSE;
}

static void occupy(struct inet_socket *self, uint16_t port)
{
    self->local.port = port;
    tree_insert(&ports_of(self)->bound, &self->bound_link, port);
}

void inet_resume_port(struct inet_socket *self)
{
    occupy(self, self->local.port);
    if (self->socket.type != SOCK_STREAM || self->socket.state == TCP_LISTEN)
        tree_insert(&ports_of(self)->receiving, &self->receiving_link, self->local.port);
}

int inet_take_port(struct inet_socket *self, uint16_t port)
{
    if (port)
        TRY(check_port(self, port));
    else
        port = (uint16_t)TRY(find_ephemeral(self));
    self->local.port = port;
    inet_resume_port(self);
    return 0;
}

int inet_ensure_port(struct inet_socket *self)
{
    return tree_is_linked(&self->bound_link) ? 0 : inet_take_port(self, 0);
}

static int bind_outside(struct inet_socket *self)
{
    struct socket *socket = &self->socket;
    struct ip_address address = self->address_chosen ? self->local.address : ip_any(socket->family);
    outside_open(socket, 0, socket->type == SOCK_STREAM ? tcp_hear : udp_hear);
    struct outside_options options;
    struct network_message request = outside_message(socket, NETWORK_BIND);
    request.local = (struct network_endpoint){address, self->local.port};
    request.interface = self->scope;
    int result =
        uplink_call(socket->network, request, outside_options(socket, &options), NULL, NULL);
    if (result < 0)
        outside_close(socket, true);
    else if (outside_exists(&socket->outside))
        inet_join_outside(self);
    /* The sandbox's loopback works even where the namespace's is down or has no IPv6, and an
     * address that is nobody's can be bound only inside. */
    bool lacks_address = result == -EAFNOSUPPORT || result == -EADDRNOTAVAIL;
    bool on_interface = interface_holding(socket->network, address) > LOOPBACK_INDEX;
    return lacks_address && !on_interface ? 0 : result;
}

int inet_reserve_port(struct inet_socket *self)
{
    for (int tries = 1;; tries++) {
        TRY(inet_ensure_port(self));
        if (!self->socket.network->uplink || outside_exists(&self->socket.outside))
            return 0;
        int result = bind_outside(self);
        if (result != -EADDRINUSE || self->port_chosen || tries == RESERVATION_TRIES)
            return result;
        inet_release_port(self);
    }
}

int inet_reserve_same_port(struct inet_socket *self)
{
    if (self->address_chosen && !inet_has_address(&self->socket, self->local.address))
        return -EADDRNOTAVAIL;
    return self->socket.network->uplink ? bind_outside(self) : 0;
}

void inet_share_port(struct inet_socket *self, struct inet_socket *listener)
{
    occupy(self, listener->local.port);
}

void inet_release_port(struct inet_socket *self)
{
    outside_close(&self->socket, false);
    inet_stop_receiving(self);
    self->bound_by_guest = false;
    if (tree_is_linked(&self->bound_link))
        tree_remove(&ports_of(self)->bound, &self->bound_link);
}

int inet_start_receiving(struct inet_socket *self)
{
    TRY(check_port(self, self->local.port));
    tree_insert(&ports_of(self)->receiving, &self->receiving_link, self->local.port);
    return 0;
}

void inet_stop_receiving(struct inet_socket *self)
{
    if (tree_is_linked(&self->receiving_link))
        tree_remove(&ports_of(self)->receiving, &self->receiving_link);
}

bool inet_connection_exists(struct inet_socket *self, struct ip_address from, struct endpoint to)
{
    for (struct inet_socket *other = NULL;
         (other = next_bound(ports_of(self), other, self->local.port));) {
        if (other->socket.state != TCP_CLOSE && ip_equal(other->local.address, from) &&
            endpoint_equal(other->remote, to))
            return true;
    }
    return false;
}

struct inet_socket *inet_next_receiver(struct ports *ports, struct inet_socket *after,
                                       struct endpoint from, struct endpoint to)
{
    struct tree_link *link = after ? &after->receiving_link : NULL;
    while ((link = next_on_port(&ports->receiving, link, to.port))) {
        struct inet_socket *self = CONTAINER_OF(link, struct inet_socket, receiving_link);
        if (covers(self, to.address) &&
            (self->socket.state != TCP_ESTABLISHED || endpoint_equal(self->remote, from)))
            return self;
    }
    return NULL;
}

/*
 * The most specific socket is best. Among equals it is the newest, or under SO_REUSEPORT one that
 * the sender's port picks evenly.
 */
static uint64_t rank(const struct inet_socket *self, struct endpoint from)
{
    const struct socket *socket = &self->socket;
    uint64_t fit = (socket->state == TCP_ESTABLISHED) << 2 | !ip_is_any(self->local.address) << 1 |
                   (socket->family == AF_INET);
    uint32_t draw = OPTION_OF(socket, SO_REUSEPORT)
                        ? (uint32_t)table_hash(socket->cookie, BYTES_OF(from.port))
                        : 0;
    return fit << 32 | draw;
}

struct inet_socket *inet_find_receiver(struct ports *ports, struct endpoint from,
                                       struct endpoint to)
{
    struct inet_socket *best = inet_next_receiver(ports, NULL, from, to);
    for (struct inet_socket *each = best;
         each && (each = inet_next_receiver(ports, each, from, to));) {
        if (rank(each, from) >= rank(best, from))
            best = each;
    }
    return best;
}
