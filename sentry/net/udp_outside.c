/* Datagrams that leave the sandbox or enter it, each of which the network Gofer relays. */
#include "sentry/net/ping.h"

static void take_in(struct udp_socket *self, const struct notice *notice)
{
    const struct network_message *message = &notice->message;
    struct inet_socket *inet = &self->inet;
    struct journey journey = {.from = endpoint_of_network(message->peer),
                              .to = endpoint_of_network(message->local),
                              .hops = (uint8_t)message->hops,
                              .traffic_class = (uint8_t)message->traffic_class,
                              .interface = (int32_t)message->interface};
    bool is_ping = ping_is_socket(&inet->socket);
    if (!is_ping && inet->socket.state == TCP_ESTABLISHED &&
        !endpoint_equal(inet->remote, journey.from))
        return;
    struct datagram *datagram = is_ping ? ping_make_reply(self, notice->payload, journey) : NULL;
    if (!is_ping && datagram_create(notice->payload, NULL, &datagram) == 0)
        datagram->journey = journey;
    if (datagram)
        udp_deliver(self, datagram);
}

static void take_failure(struct udp_socket *self, const struct notice *notice)
{
    const struct network_message *message = &notice->message;
    struct datagram *datagram = NULL;
    self->proven = (struct endpoint){0};
    /* A send that was thought sure has failed. The next one waits for its result. */
    if (!message->number || datagram_create(notice->payload, NULL, &datagram) < 0)
        return;
    datagram->journey.to = endpoint_of_network(message->peer);
    datagram->journey.from.address = message->local.address;
    datagram->journey.error = (int32_t)message->error;
    datagram->journey.cause = message->number;
    udp_refuse(self, datagram);
}

void udp_hear(struct socket *socket, struct notice *notice)
{
    if (notice->message.type == NETWORK_RECEIVED)
        take_in(udp_of(socket), notice);
    else if (notice->message.type == NETWORK_FAILED)
        take_failure(udp_of(socket), notice);
}

int udp_route_outside(struct udp_socket *self, struct endpoint to, struct ip_address *from)
{
    struct socket *socket = &self->inet.socket;
    struct outside_options options;
    struct network_message request = outside_message(socket, NETWORK_ROUTE);
    request.peer = network_endpoint_of(to);
    request.interface = self->inet.scope;
    struct network_message reply;
    TRY(uplink_call(socket->network, request, outside_options(socket, &options), &reply, NULL));
    *from = reply.local.address;
    return 0;
}

/* The first datagram to a peer waits to hear of a denial or a missing route; the next need not. */
int udp_send_outside(struct udp_socket *self, const struct datagram *datagram)
{
    struct socket *socket = &self->inet.socket;
    const struct journey *journey = &datagram->journey;
    TRY(inet_reserve_port(&self->inet));
    if (!outside_exists(&socket->outside))
        return -ECONNREFUSED;
    struct network_message request = outside_message(socket, NETWORK_SEND);
    request.peer = network_endpoint_of(journey->to);
    request.local.address = journey->from.address;
    request.interface = (uint32_t)journey->interface;
    request.hops = journey->hops;
    request.traffic_class = journey->traffic_class;
    if (endpoint_equal(self->proven, journey->to) && datagram->length <= self->proven_length) {
        uplink_post(socket->network, &request, datagram_bytes(datagram));
        uplink_drain(socket->network);
        return 0;
    }
    TRY(uplink_call(socket->network, request, datagram_bytes(datagram), NULL, NULL));
    if (journey->leaves) {
        self->proven = journey->to;
        self->proven_length = datagram->length;
    }
    return 0;
}
