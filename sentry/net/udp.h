/* UDP between sockets of the sandbox. A send puts the datagram in the receiver's queue. */
#pragma once

#include "sentry/net/datagram.h"
#include "sentry/net/inet.h"

struct udp_socket {
    struct inet_socket inet;
    struct datagram_queue queue;
    struct datagram_queue errors; /* refused datagrams, under IP_RECVERR */
    struct datagram *corked;      /* being built with MSG_MORE or UDP_CORK */
    struct mutex corking;
    uint32_t drops;
};

int udp_create(struct network *network, int family, struct socket **created);

static inline struct udp_socket *udp_of(struct socket *socket)
{
    return CONTAINER_OF(inet_of(socket), struct udp_socket, inet);
}

/* In udp_send.c. */
int udp_connect(struct socket *socket, const struct socket_address *address, int64_t deadline);
int64_t udp_send(struct socket *socket, struct message *message);
void udp_uncork(struct udp_socket *self);
