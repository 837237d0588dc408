/* A connection that the network Gofer has donated. Its bytes go straight to the host's socket. */
#pragma once

#include "sentry/net/socket.h"

static inline bool host_stream_exists(const struct socket *socket)
{
    return socket->outside.stream;
}

/* Takes the descriptor of a NETWORK_CONNECTED or NETWORK_ACCEPTED, or gives its error. */
int host_stream_start(struct socket *socket, struct notice *notice);
void host_stream_stop(struct socket *socket);

/* Call it before adding a waiter to the socket's queue. Accepts any socket. */
void host_stream_watch(struct socket *socket);

/* As in socket_ops. */
int64_t host_stream_send(struct socket *socket, struct message *message);
int64_t host_stream_receive(struct socket *socket, struct message *message);
int host_stream_shut_down(struct socket *socket, uint32_t directions);
int64_t host_stream_measure(struct socket *socket, uint32_t command);
uint32_t host_stream_poll(struct socket *socket);

/* Clears the host's pending error, and gives it as a negative errno. */
int host_stream_take_error(struct socket *socket);

/* Gives whether the host's socket is TCP, and so could be described. */
bool host_stream_describe(const struct socket *socket, struct linux_tcp_info *info);
