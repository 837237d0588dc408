/*
 * TCP. A connection to the outside is a host socket. Within the sandbox, each segment that Linux
 * would send takes effect at once, so a socket is never seen in the states that wait for an
 * acknowledgement, nor in TIME_WAIT.
 */
#pragma once

#include "sentry/net/inet.h"

int tcp_create(struct network *network, int family, struct socket **created);
notice_heard tcp_hear;

/* In tcp_options.c. */
int tcp_set_option(struct socket *socket, int level, int name, struct bytes value);
int tcp_get_option(struct socket *socket, int level, int name, struct option_reply *reply);
struct linux_tcp_info tcp_describe(struct socket *socket);
