/* What /proc/net and NETLINK_SOCK_DIAG both tell about a socket. */
#pragma once

#include "sentry/net/socket.h"

struct queue_sizes {
    uint32_t unread; /* for a listener, the connections that wait */
    uint32_t unsent;
};

struct queue_sizes census_queue_sizes(struct socket *socket);

/* Whether it is an IP socket of this kind that listens, is connected or, for UDP, is bound. */
bool census_includes(struct socket *socket, int family, int protocol);
