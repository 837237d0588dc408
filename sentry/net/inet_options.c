/* The options of the levels SOL_IP and SOL_IPV6. */
#include "sentry/net/inet.h"
#include "sentry/net/socket_image.h"

enum { MEMBERSHIPS_MAX = 20, CONGESTION_BITS = 3 };

struct membership {
    struct list_link link;
    struct ip_address group;
    int32_t interface;
};

/* As ip_mreqn; ip_mreq lacks the last field. */
struct group_request {
    uint8_t group[IPV4_BYTES];
    uint8_t source[IPV4_BYTES];
    int32_t interface;
};

static struct membership *find_membership(const struct inet_socket *self, struct ip_address group)
{
    LIST_FOR_EACH (struct membership, membership, &self->memberships, link) {
        if (ip_equal(membership->group, group))
            return membership;
    }
    return NULL;
}

bool inet_is_member(const struct inet_socket *self, struct ip_address group)
{
    return find_membership(self, group);
}

void inet_leave_groups(struct inet_socket *self)
{
    while (!list_is_empty(&self->memberships))
        heap_free(LIST_POP(&self->memberships, struct membership, link));
}

/* An interface of zero is the one that the host's routes choose. May block. */
static int change_outside(struct inet_socket *self, bool join, struct ip_address group,
                          int32_t interface)
{
    struct socket *socket = &self->socket;
    if (!socket->network->uplink || interface < 0)
        return -ENODEV;
    /* Before bind, which must stay possible, there is no socket outside: see inet_join_outside. */
    if (!outside_exists(&socket->outside))
        return (interface ? (bool)interface_numbered(socket->network, interface)
                          : route_to(socket->network, group) != NULL)
                   ? 0
                   : -ENODEV;
    struct network_message request = outside_message(socket, NETWORK_JOIN);
    request.peer = (struct network_endpoint){group, self->local.port};
    request.interface = (uint32_t)interface;
    request.number = join;
    return uplink_call(socket->network, request, (struct bytes){0}, NULL, NULL);
}

void inet_join_outside(struct inet_socket *self)
{
    LIST_FOR_EACH (struct membership, membership, &self->memberships, link) {
        struct network_message request = outside_message(&self->socket, NETWORK_JOIN);
        request.peer = (struct network_endpoint){membership->group, self->local.port};
        request.interface = (uint32_t)membership->interface;
        request.number = true;
        if (membership->interface != LOOPBACK_INDEX)
            uplink_post(self->socket.network, &request, (struct bytes){0});
    }
}

static int change_membership(struct inet_socket *self, bool join, struct ip_address group,
                             int32_t interface)
{
    if (self->socket.type == SOCK_STREAM)
        return -EPROTO;
    if (!ip_is_multicast(group))
        return -EINVAL;
    SCOPED_LOCK(&self->changing);
    struct membership *membership = find_membership(self, group);
    if (join == (membership != NULL))
        return join ? -EADDRINUSE : -EADDRNOTAVAIL;
    interface = join ? interface : membership->interface;
    if (interface != LOOPBACK_INDEX) {
        interfaces_update(self->socket.network);
        TRY(change_outside(self, join, group, interface));
    }
    if (!join) {
        list_remove(&membership->link);
        heap_free(membership);
        return 0;
    }
    membership = self->memberships.length < MEMBERSHIPS_MAX ? NEW(struct membership) : NULL;
    if (!membership)
        return -ENOBUFS;
    membership->group = group;
    membership->interface = interface;
    list_append(&self->memberships, &membership->link);
    return 0;
}

static int read_group_request(struct bytes value, struct group_request *request)
{
    *request = (struct group_request){0};
    size_t length = value.length < sizeof(*request) ? offsetof(struct group_request, interface)
                                                    : sizeof(*request);
    return option_read(value, span_make(request, length));
}

/* Zero if the request names none, and -1 if there is no such one. May block. */
static int32_t named_interface(struct network *network, const struct group_request *request)
{
    struct ip_address source = ip_from_four(request->source);
    interfaces_update(network);
    if (request->interface)
        return interface_numbered(network, request->interface) ? request->interface : -1;
    return ip_is_any(source) ? 0 : interface_holding(network, source) ?: -1;
}

static int set_multicast_interface(struct inet_socket *self, struct bytes value)
{
    struct group_request request;
    if (read_group_request(value, &request) < 0)
        TRY(option_read(value, SPAN_OF(request.source)));
    struct ip_address source = ip_from_four(request.source);
    int32_t interface = named_interface(self->socket.network, &request);
    if (interface < 0)
        return -EADDRNOTAVAIL;
    self->multicast_interface = interface;
    self->multicast_source =
        interface_holding(self->socket.network, source) ? source : ip_any(AF_INET);
    return 0;
}

static int set_four(struct socket *socket, int name, struct bytes value)
{
    if (name == IP_MULTICAST_IF)
        return set_multicast_interface(inet_of(socket), value);
    if (name == IP_ADD_MEMBERSHIP || name == IP_DROP_MEMBERSHIP) {
        struct group_request request;
        TRY(read_group_request(value, &request));
        return change_membership(inet_of(socket), name == IP_ADD_MEMBERSHIP,
                                 ip_from_four(request.group),
                                 named_interface(socket->network, &request));
    }
    /* This level also takes a number in one byte. */
    int32_t number = 0;
    span_copy(SPAN_OF(number), value.length < sizeof(number) ? bytes_up_to(value, 1) : value);
    if (name != IP_TOS)
        return options_set_listed(socket, SOL_IP, name, number);
    OPTION_OF(socket, IP_TOS) =
        (uint8_t)number & ~(socket->type == SOCK_STREAM ? CONGESTION_BITS : 0);
    return 0;
}

static int set_six(struct socket *socket, int name, struct bytes value)
{
    if (name == IPV6_ADD_MEMBERSHIP || name == IPV6_DROP_MEMBERSHIP) {
        struct {
            struct ip_address group;
            int32_t interface;
        } request;
        TRY(option_read(value, SPAN_OF(request)));
        return change_membership(inet_of(socket), name == IPV6_ADD_MEMBERSHIP, request.group,
                                 request.interface);
    }
    int32_t number;
    TRY(option_read(value, SPAN_OF(number)));
    if (name == IPV6_V6ONLY && tree_is_linked(&inet_of(socket)->bound_link))
        return -EINVAL;
    return options_set_listed(socket, SOL_IPV6, name, number);
}

int inet_set_option(struct socket *socket, int level, int name, struct bytes value)
{
    if (level == SOL_IP)
        return set_four(socket, name, value);
    return level == SOL_IPV6 && socket->family == AF_INET6 ? set_six(socket, name, value)
                                                           : -ENOPROTOOPT;
}

int inet_get_option(struct socket *socket, int level, int name, struct option_reply *reply)
{
    if (level != SOL_IP && socket->family == AF_INET)
        return -EOPNOTSUPP;
    if (level != SOL_IP && level != SOL_IPV6)
        return -ENOPROTOOPT;
    if (name == (level == SOL_IP ? IP_MTU : IPV6_MTU)) {
        if (!inet_of(socket)->remote.port)
            return -ENOTCONN;
        const struct network_route *route =
            route_to(socket->network, inet_of(socket)->remote.address);
        const struct network_link *link =
            route ? interface_numbered(socket->network, route->interface) : NULL;
        uint32_t mtu = link ? link->mtu : LOOPBACK_MTU;
        return option_reply_int(reply,
                                (int32_t)(level == SOL_IP ? MIN(mtu, (uint32_t)UINT16_MAX) : mtu));
    }
    if (level == SOL_IP && name == IP_MULTICAST_IF)
        return option_reply_bytes(reply, ip_bytes(&inet_of(socket)->multicast_source, AF_INET));
    return options_get_listed(socket, level, name, reply);
}

int inet_visit_memberships(struct image *image, struct inet_socket *self)
{
    size_t count = image_count(image, self->memberships.length, MEMBERSHIPS_MAX);
    while (self->memberships.length < count) {
        struct membership *membership = NEW(struct membership);
        if (!membership)
            return -ENOMEM;
        list_append(&self->memberships, &membership->link);
    }
    LIST_FOR_EACH (struct membership, membership, &self->memberships, link) {
        VISIT_ABI(image, membership->group);
        VISIT_WITHIN(image, membership->interface, 0, INT32_MAX);
        TRY(image_require(image, ip_is_multicast(membership->group), "multicast group"));
    }
    return image->error;
}
