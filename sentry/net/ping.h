/*
 * ICMP echo, on ping sockets and on raw ones, which can send nothing else. Both are UDP sockets in
 * all but what a datagram holds: their port is the identifier that the host's socket has.
 */
#pragma once

#include "sentry/net/udp.h"

static inline bool ping_is_socket(const struct socket *socket)
{
    return socket->protocol == IPPROTO_ICMP || socket->protocol == IPPROTO_ICMPV6;
}

int ping_create(struct network *network, int family, int type, struct socket **created);

/* The same, whatever groups the caller is in. */
int ping_create_unchecked(struct network *network, int family, int type, struct socket **created);

/* Gives -EINVAL unless the datagram is an echo request. */
int ping_check_request(struct udp_socket *self, const struct datagram *request);

/* What the guest receives for an echo's reply, or for a request to the sandbox; NULL on failure. */
struct datagram *ping_make_reply(const struct udp_socket *self, struct bytes echo,
                                 struct journey journey);
