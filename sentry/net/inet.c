#include "sentry/net/inet.h"

#include "sentry/net/ping.h"
#include "sentry/net/tcp.h"

/* The scope at the end of sockaddr_in6 may be left off. */
enum { SHORTEST_IN6 = offsetof(struct linux_sockaddr_in6, scope) };

int inet_create(struct network *network, int family, int type, int protocol,
                struct socket **created)
{
    if (protocol < 0 || protocol >= IPPROTO_MAX)
        return -EINVAL;
    if (type == SOCK_STREAM && (!protocol || protocol == IPPROTO_TCP))
        return tcp_create(network, family, created);
    if (type == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP))
        return udp_create(network, family, created);
    if (type == SOCK_RAW && protocol && !caller_capable(CAP_NET_RAW))
        return -EPERM;
    if ((type == SOCK_DGRAM || type == SOCK_RAW) &&
        protocol == (family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6))
        return ping_create(network, family, type, created);
    return type == SOCK_STREAM || type == SOCK_DGRAM || type == SOCK_RAW ? -EPROTONOSUPPORT
                                                                         : -ESOCKTNOSUPPORT;
}

void inet_init(struct inet_socket *self)
{
    struct socket *socket = &self->socket;
    self->local.address = self->remote.address = ip_any(socket->family);
    self->multicast_source = ip_any(AF_INET);
    OPTION_OF(socket, IP_TTL) = socket->network->settings.time_to_live;
    OPTION_OF(socket, IPV6_V6ONLY) =
        socket->family == AF_INET6 && socket->network->settings.ipv6_only;
}

void inet_close(struct inet_socket *self)
{
    inet_release_port(self);
    inet_leave_groups(self);
}

int inet_parse_address(int family, const struct socket_address *address, struct endpoint *endpoint)
{
    if (address->length < (family == AF_INET ? sizeof(address->in) : SHORTEST_IN6))
        return -EINVAL;
    if (address->family != family)
        return -EAFNOSUPPORT;
    endpoint->port = ntohs(address->in.port);
    if (family == AF_INET)
        endpoint->address = ip_from_four(address->in.address);
    else
        span_copy(SPAN_OF(endpoint->address), BYTES_OF(address->in6.address));
    return 0;
}

struct socket_address inet_format_address(int family, struct endpoint endpoint)
{
    bool four = family == AF_INET;
    struct socket_address address = {.length = four ? sizeof(address.in) : sizeof(address.in6)};
    address.family = (uint16_t)family;
    address.in.port = htons(endpoint.port);
    span_copy(four ? SPAN_OF(address.in.address) : SPAN_OF(address.in6.address),
              ip_bytes(&endpoint.address, family));
    return address;
}

static bool is_link_local(struct ip_address address)
{
    const uint8_t *bytes = address.bytes;
    return (bytes[0] == 0xfe && bytes[1] >> 6 == 2) || (bytes[0] == 0xff && (bytes[1] & 0xf) == 2);
}

int inet_parse_scoped(struct inet_socket *self, int family, const struct socket_address *address,
                      struct endpoint *endpoint)
{
    TRY(inet_parse_address(family, address, endpoint));
    if (is_link_local(endpoint->address) && address->in6.scope)
        self->scope = address->in6.scope;
    return 0;
}

struct socket_address inet_format_scoped(int family, struct endpoint endpoint, uint32_t scope)
{
    struct socket_address address = inet_format_address(family, endpoint);
    if (is_link_local(endpoint.address))
        address.in6.scope = scope;
    return address;
}

/* Loopback has no route for a group or for everyone, so the socket itself must name it. */
static bool reaches_many(const struct inet_socket *self, struct ip_address to)
{
    if (self->socket.type != SOCK_DGRAM || !ip_is_four(to))
        return false;
    bool on_loopback = ip_is_local(self->local.address) ||
                       OPTION_OF(&self->socket, SO_BINDTOIFINDEX) == LOOPBACK_INDEX;
    if (ip_is_multicast(to))
        return on_loopback || self->multicast_interface == LOOPBACK_INDEX;
    return ip_is_broadcast(to) && (on_loopback || to.bytes[IPV4_OFFSET] == 127);
}

/* May block. */
static bool is_own(struct network *network, struct ip_address address)
{
    if (!ip_is_local(address) && !ip_is_any(address))
        interfaces_update(network);
    return interface_holding(network, address);
}

int inet_route(const struct inet_socket *self, struct ip_address *to, struct ip_address *from)
{
    struct network *network = self->socket.network;
    struct ip_address own = self->local.address;
    bool has_source = is_own(network, own);
    bool either_family = ip_equal(own, ip_any(AF_INET6));
    if (ip_equal(*to, ip_any(AF_INET6)))
        *to = ip_loopback(ip_family(own));
    else if (ip_is_any(*to))
        *to = ip_is_four(own) && has_source ? own : ip_loopback(AF_INET);
    if (ip_is_four(*to) && OPTION_OF(&self->socket, IPV6_V6ONLY))
        return -ENETUNREACH;
    if (!either_family && ip_family(own) != ip_family(*to))
        return -ENETUNREACH;
    bool on_loopback = ip_is_local(*to) || reaches_many(self, *to);
    bool inside = on_loopback || is_own(network, *to);
    if (!inside && !network->uplink)
        return -ENETUNREACH;
    if (has_source)
        *from = own;
    else if (ip_is_multicast(*to) && ip_is_four(*to) && !ip_is_any(self->multicast_source))
        *from = self->multicast_source;
    else if (on_loopback)
        *from = ip_loopback(ip_family(*to));
    else
        *from = inside ? *to : ip_any(ip_family(*to));
    return inside ? ROUTE_INSIDE : ROUTE_OUTSIDE;
}

void inet_disconnect(struct inet_socket *self)
{
    self->remote = (struct endpoint){ip_any(self->socket.family), 0};
    if (!self->address_chosen)
        self->local.address = ip_any(self->socket.family);
    if (!self->port_chosen)
        inet_release_port(self);
}

static bool is_subnet_broadcast(const struct network *network, struct ip_address address)
{
    TOPOLOGY_FOR_EACH (address, own, addresses, network) {
        if (ip_equal(own->broadcast, address))
            return true;
    }
    return false;
}

bool inet_has_address(const struct socket *socket, struct ip_address address)
{
    struct network *network = socket->network;
    return ip_is_any(address) || is_own(network, address) ||
           is_subnet_broadcast(network, address) || ip_is_multicast(address) ||
           ip_is_broadcast(address) || OPTION_OF(socket, IP_FREEBIND) ||
           (network->settings.nonlocal_bind && ip_is_four(address));
}

static int check_bindable(const struct socket *socket, struct endpoint wanted)
{
    const struct network_settings *settings = &socket->network->settings;
    struct ip_address address = wanted.address;
    if (ip_is_four(address) ? OPTION_OF(socket, IPV6_V6ONLY)
                            : ip_is_multicast(address) && socket->type == SOCK_STREAM)
        return -EINVAL;
    if (!inet_has_address(socket, address))
        return -EADDRNOTAVAIL;
    if (wanted.port && wanted.port < settings->unprivileged_port &&
        !caller_capable(CAP_NET_BIND_SERVICE))
        return -EACCES;
    return 0;
}

int inet_bind(struct socket *socket, const struct socket_address *address)
{
    struct inet_socket *self = inet_of(socket);
    struct socket_address given = *address;
    if (given.family == AF_UNSPEC && ip_is_any(ip_from_four(given.in.address)))
        given.family = AF_INET;
    struct endpoint wanted;
    SCOPED_LOCK(&self->changing);
    TRY(inet_parse_scoped(self, socket->family, &given, &wanted));
    if (socket->type == SOCK_RAW)
        wanted.port = 0;
    TRY(check_bindable(socket, wanted));
    if (socket->state != TCP_CLOSE || tree_is_linked(&self->bound_link))
        return -EINVAL;
    self->local = (struct endpoint){wanted.address, 0};
    self->address_chosen = !ip_is_any(wanted.address);
    self->port_chosen = wanted.port;
    int result = wanted.port ? inet_take_port(self, wanted.port) : 0;
    if (result == 0 && (wanted.port || !OPTION_OF(socket, IP_BIND_ADDRESS_NO_PORT)))
        result = inet_reserve_port(self);
    if (result < 0) {
        inet_release_port(self);
        self->local = (struct endpoint){ip_any(socket->family), 0};
        self->address_chosen = self->port_chosen = false;
        return result;
    }
    self->bound_by_guest = tree_is_linked(&self->bound_link);
    if (self->address_chosen && !ip_is_four(wanted.address))
        OPTION_OF(socket, IPV6_V6ONLY) = true;
    return 0;
}

int inet_name(struct socket *socket, struct socket_address *address)
{
    *address = inet_format_scoped(socket->family, inet_of(socket)->local, inet_of(socket)->scope);
    return 0;
}

int inet_peer_name(struct socket *socket, struct socket_address *address, bool accepting)
{
    bool connected = socket->state != TCP_CLOSE && socket->state != TCP_SYN_SENT;
    if (!inet_of(socket)->remote.port || (!connected && !accepting))
        return -ENOTCONN;
    *address = inet_format_scoped(socket->family, inet_of(socket)->remote, inet_of(socket)->scope);
    return 0;
}
