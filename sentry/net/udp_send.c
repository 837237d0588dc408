/* The sending half of sentry/net/udp.h. */
#include <netinet/udp.h>

#include "sentry/net/ping.h"

enum { PAYLOAD_MAX_FOUR = 65507, PAYLOAD_MAX_SIX = 65527 };

enum {
    PORT_UNREACHABLE_FOUR = NETWORK_CAUSE(2, 3, 3),
    PORT_UNREACHABLE_SIX = NETWORK_CAUSE(3, 1, 4)
};

/* An IPv6 socket takes IPv4 addresses too. */
static int parse_destination(struct socket *socket, const struct socket_address *address,
                             struct endpoint *to)
{
    bool four = socket->family == AF_INET || address->family == AF_INET;
    TRY(inet_parse_scoped(inet_of(socket), four ? AF_INET : AF_INET6, address, to));
    if (ping_is_socket(socket))
        to->port = 0;
    return 0;
}

static int route(struct inet_socket *inet, struct ip_address *to, struct ip_address *from)
{
    int place = TRY(inet_route(inet, to, from));
    return ip_is_broadcast(*to) && !OPTION_OF(&inet->socket, SO_BROADCAST) ? -EACCES : place;
}

int udp_connect(struct socket *socket, const struct socket_address *address, int64_t deadline)
{
    (void)deadline;
    struct inet_socket *inet = inet_of(socket);
    SCOPED_LOCK(&inet->changing);
    if (address->length >= sizeof(address->family) && address->family == AF_UNSPEC) {
        inet_disconnect(inet);
        if (!inet->port_chosen)
            inet->local.port = 0;
        socket->state = TCP_CLOSE;
        return 0;
    }
    struct endpoint to;
    struct ip_address from;
    if (inet_ensure_port(inet) < 0)
        return -EAGAIN;
    TRY(parse_destination(socket, address, &to));
    if (TRY(route(inet, &to.address, &from)) == ROUTE_OUTSIDE) {
        TRY(udp_route_outside(udp_of(socket), to, &from));
        TRY(inet_reserve_port(inet));
    }
    if (ip_is_any(inet->local.address))
        inet->local.address = from;
    inet->remote = to;
    socket->state = TCP_ESTABLISHED;
    return 0;
}

static int find_destination(struct socket *socket, const struct message *message,
                            struct endpoint *to)
{
    if (message->address && (socket->family == AF_INET || message->address->family != AF_UNSPEC)) {
        struct socket_address given = *message->address;
        given.family = given.family ?: AF_INET;
        TRY(parse_destination(socket, &given, to));
        return to->port || ping_is_socket(socket) ? 0 : -EINVAL;
    }
    *to = inet_of(socket)->remote;
    return socket->state == TCP_ESTABLISHED ? 0 : -EDESTADDRREQ;
}

static int choose_source(const struct network *network, struct journey *journey,
                         struct ip_address source, int32_t interface)
{
    if (interface && !interface_numbered(network, interface))
        return -ENODEV;
    journey->interface = interface ?: journey->interface;
    if (ip_is_any(source))
        return 0;
    if (!interface_holding(network, source) || ip_family(source) != ip_family(journey->to.address))
        return -EINVAL;
    journey->from.address = source;
    return 0;
}

/* -1 leaves it as it is. */
static int choose_byte(uint8_t *chosen, struct bytes data, int32_t lowest)
{
    int32_t value = 0;
    if (data.length != sizeof(value))
        return -EINVAL;
    span_copy(SPAN_OF(value), data);
    if (value < lowest || value > UINT8_MAX)
        return -EINVAL;
    if (value >= 0)
        *chosen = (uint8_t)value;
    return 0;
}

static int apply_four(const struct network *network, struct journey *journey,
                      struct control control)
{
    struct linux_in_pktinfo info;
    switch (control.type) {
    case IP_PKTINFO:
        TRY(option_read(control.data, SPAN_OF(info)));
        return choose_source(network, journey, ip_from_four(info.local), info.interface);
    case IP_TTL:
        return choose_byte(&journey->hops, control.data, 1);
    case IP_TOS:
        if (control.data.length == 1)
            return option_read(control.data, SPAN_OF(journey->traffic_class));
        return choose_byte(&journey->traffic_class, control.data, 0);
    default:
        return -EINVAL;
    }
}

static int apply_six(const struct network *network, struct journey *journey, struct control control)
{
    struct linux_in6_pktinfo info;
    struct ip_address source;
    switch (control.type) {
    case IPV6_PKTINFO:
        TRY(option_read(control.data, SPAN_OF(info)));
        span_copy(SPAN_OF(source), BYTES_OF(info.address));
        return choose_source(network, journey, source, info.interface);
    case IPV6_HOPLIMIT:
        return choose_byte(&journey->hops, control.data, -1);
    case IPV6_TCLASS:
        return choose_byte(&journey->traffic_class, control.data, -1);
    case IPV6_DONTFRAG:
        return 0;
    default:
        return -EINVAL;
    }
}

static int apply_control(const struct network *network, struct journey *journey, struct bytes rest)
{
    bool four = ip_is_four(journey->to.address);
    struct control control;
    while (TRY(control_next(&rest, &control))) {
        if (control.level == SOL_IP && four)
            TRY(apply_four(network, journey, control));
        else if (control.level == SOL_IPV6 && (!four || control.type == IPV6_PKTINFO))
            TRY(apply_six(network, journey, control));
        else if (control.level == SOL_UDP ||
                 (control.level == SOL_SOCKET && control.type != SCM_RIGHTS &&
                  control.type != SCM_CREDENTIALS))
            return -EINVAL;
    }
    return 0;
}

static int plan(struct socket *socket, const struct message *message, struct journey *journey)
{
    TRY(find_destination(socket, message, &journey->to));
    journey->leaves =
        TRY(route(inet_of(socket), &journey->to.address, &journey->from.address)) == ROUTE_OUTSIDE;
    journey->from.port = inet_of(socket)->local.port;
    bool four = ip_is_four(journey->to.address);
    journey->hops =
        (uint8_t)(four ? OPTION_OF(socket, IP_TTL) : OPTION_OF(socket, IPV6_UNICAST_HOPS));
    if (journey->leaves && !four &&
        (journey->to.address.bytes[0] == 0xfe || ip_is_multicast(journey->to.address)))
        journey->interface = (int32_t)inet_of(socket)->scope;
    if (ip_is_multicast(journey->to.address)) {
        journey->hops = (uint8_t)(four ? OPTION_OF(socket, IP_MULTICAST_TTL)
                                       : OPTION_OF(socket, IPV6_MULTICAST_HOPS));
        if (four)
            journey->interface = inet_of(socket)->multicast_interface;
    }
    journey->traffic_class =
        (uint8_t)(four ? OPTION_OF(socket, IP_TOS) : OPTION_OF(socket, IPV6_TCLASS));
    if (message->control_sent.length)
        interfaces_update(socket->network);
    return apply_control(socket->network, journey, message->control_sent);
}

static bool has_room(struct udp_socket *self)
{
    size_t used = datagram_queue_cost(&self->queue) + datagram_queue_cost(&self->errors);
    return used < (size_t)OPTION_OF(&self->inet.socket, SO_RCVBUF);
}

void udp_deliver(struct udp_socket *self, struct datagram *datagram)
{
    struct socket *receiver = &self->inet.socket;
    if (!has_room(self)) {
        self->drops++;
        datagram_put(datagram);
        return;
    }
    datagram->source = inet_format_scoped(receiver->family, datagram->journey.from,
                                          (uint32_t)datagram->journey.interface);
    datagram_enqueue(receiver, &self->queue, datagram, SOCKET_READABLE);
}

/* Everyone who has bound the port hears a group that any of them has joined. */
static bool group_is_heard(struct ports *ports, const struct journey *journey)
{
    for (struct inet_socket *each = NULL;
         (each = inet_next_receiver(ports, each, journey->from, journey->to));) {
        if (inet_is_member(each, journey->to.address))
            return true;
    }
    return false;
}

static void deliver_to_all(struct ports *ports, const struct datagram *datagram)
{
    const struct journey *journey = &datagram->journey;
    bool to_group = ip_is_multicast(journey->to.address);
    if (to_group && !group_is_heard(ports, journey))
        return;
    for (struct inet_socket *each = NULL;
         (each = inet_next_receiver(ports, each, journey->from, journey->to));) {
        struct datagram *copy = NULL;
        if (to_group && !OPTION_OF(&each->socket, IP_MULTICAST_ALL) &&
            !inet_is_member(each, journey->to.address))
            continue;
        if (datagram_create(datagram_bytes(datagram), NULL, &copy) < 0)
            return;
        copy->journey = *journey;
        udp_deliver(udp_of(&each->socket), copy);
    }
}

void udp_refuse(struct udp_socket *self, struct datagram *datagram)
{
    struct socket *socket = &self->inet.socket;
    OWNED(datagram) refused = datagram;
    struct endpoint to = refused->journey.to;
    bool queues =
        ip_is_four(to.address) ? OPTION_OF(socket, IP_RECVERR) : OPTION_OF(socket, IPV6_RECVERR);
    int error = refused->journey.error;
    bool may_pass = error == EHOSTUNREACH || error == ENETUNREACH;
    if ((socket->state == TCP_ESTABLISHED ? !endpoint_equal(self->inet.remote, to) : !queues) ||
        (may_pass && !queues))
        return;
    socket->error = error;
    refused->source = inet_format_address(socket->family, to);
    if (queues && has_room(self))
        datagram_enqueue(socket, &self->errors, MOVE(refused), POLLERR);
    else
        socket_wake(socket, POLLERR);
}

static int transmit_ping(struct udp_socket *self, const struct datagram *request)
{
    TRY(ping_check_request(self, request));
    if (request->journey.leaves)
        return udp_send_outside(self, request);
    struct journey back = request->journey;
    back.from = request->journey.to;
    back.to = request->journey.from;
    struct datagram *reply = ping_make_reply(self, datagram_bytes(request), back);
    if (reply)
        udp_deliver(self, reply);
    return 0;
}

/* With no receiver in the sandbox, there may be one in the container's namespace. */
static void transmit_inside(struct udp_socket *self, struct datagram *datagram)
{
    struct network *network = self->inet.socket.network;
    struct journey *journey = &datagram->journey;
    struct inet_socket *receiver = inet_find_receiver(&network->udp, journey->from, journey->to);
    if (receiver) {
        udp_deliver(udp_of(&receiver->socket), datagram);
    } else if (network->uplink && udp_send_outside(self, datagram) == 0) {
        datagram_put(datagram);
    } else {
        journey->from = journey->to;
        journey->error = ECONNREFUSED;
        journey->cause =
            ip_is_four(journey->to.address) ? PORT_UNREACHABLE_FOUR : PORT_UNREACHABLE_SIX;
        udp_refuse(self, datagram);
    }
}

int udp_uncork(struct udp_socket *self)
{
    struct network *network = self->inet.socket.network;
    OWNED(datagram) datagram = MOVE(self->corked);
    if (!datagram)
        return 0;
    if (ping_is_socket(&self->inet.socket))
        return transmit_ping(self, datagram);
    if (datagram->journey.leaves)
        return udp_send_outside(self, datagram);
    network_count_traffic(network, datagram->length);
    if (interface_holding(network, datagram->journey.to.address))
        transmit_inside(self, MOVE(datagram));
    else
        deliver_to_all(&network->udp, datagram);
    return 0;
}

int64_t udp_send(struct socket *socket, struct message *message)
{
    struct udp_socket *self = udp_of(socket);
    size_t length = message->io->remaining;
    SCOPED_LOCK(&self->inet.changing);
    if (inet_ensure_port(&self->inet) < 0)
        return -EAGAIN;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    OWNED(datagram) earlier = MOVE(self->corked);
    struct bytes prefix = earlier ? datagram_bytes(earlier) : (struct bytes){0};
    struct journey journey = earlier ? earlier->journey : (struct journey){0};
    if (!earlier)
        TRY(plan(socket, message, &journey));
    if (prefix.length + length >
        (ip_is_four(journey.to.address) ? PAYLOAD_MAX_FOUR : PAYLOAD_MAX_SIX))
        return -EMSGSIZE;
    TRY(socket_take_error(socket));
    if (socket->shutdown & SHUT_SENDING)
        return -EPIPE;
    TRY(datagram_create(prefix, message->io, &self->corked));
    self->corked->journey = journey;
    if (!(message->flags & MSG_MORE) && !OPTION_OF(socket, UDP_CORK))
        TRY(udp_uncork(self));
    return (int64_t)length;
}
