/* UDP. Within the sandbox, a send puts the datagram in the receiver's queue. */
#pragma once

#include "sentry/net/datagram.h"
#include "sentry/net/inet.h"

struct udp_socket {
    struct inet_socket inet;
    struct datagram_queue queue;
    struct datagram_queue errors; /* refused datagrams, under IP_RECVERR */
    struct datagram *corked;      /* being built with MSG_MORE or UDP_CORK */
    uint32_t drops;
    struct endpoint proven; /* the peer outside that the last send reached, and with how much */
    size_t proven_length;
    uint16_t raw_identifier; /* of a raw socket's last echo request */
};

int udp_create(struct network *network, int family, struct socket **created);

static inline struct udp_socket *udp_of(struct socket *socket)
{
    return CONTAINER_OF(inet_of(socket), struct udp_socket, inet);
}

/* In udp_send.c. */
int udp_connect(struct socket *socket, const struct socket_address *address, int64_t deadline);
int64_t udp_send(struct socket *socket, struct message *message);

/* The caller holds `changing`. May block. */
int udp_uncork(struct udp_socket *self);

/* These take over the reference. The second does what an ICMP error does. */
void udp_deliver(struct udp_socket *self, struct datagram *datagram);
void udp_refuse(struct udp_socket *self, struct datagram *datagram);

/* In udp_outside.c. The first two may block. */
int udp_route_outside(struct udp_socket *self, struct endpoint to, struct ip_address *from);
int udp_send_outside(struct udp_socket *self, const struct datagram *datagram);
notice_heard udp_hear;
