/*
 * TCP. A connection to the outside is a host socket. Within the sandbox, each segment that Linux
 * would send takes effect at once, so a socket is never seen in the states that wait for an
 * acknowledgement, nor in TIME_WAIT.
 */
#pragma once

#include "platform/sched/timer.h"
#include "sentry/net/inet.h"

/* What connect has been asked for and has told, which lags behind the state. Images have it. */
enum attempt { NO_ATTEMPT, ATTEMPT_UNREPORTED, ATTEMPT_SUCCEEDED };

struct tcp_socket {
    struct inet_socket inet;
    enum attempt attempt;
    struct list knocking; /* a listener's: those that wait for room in its backlog */
    struct list_link knocking_link;
    struct timer connect_timer;
};

static inline struct tcp_socket *tcp_of(struct socket *socket)
{
    return CONTAINER_OF(inet_of(socket), struct tcp_socket, inet);
}

int tcp_create(struct network *network, int family, struct socket **created);
notice_heard tcp_hear;

/* The connection is over. What has arrived can still be read. */
void tcp_finish(struct socket *socket, int error);

/* For a socket in TCP_SYN_SENT, when the listener's backlog is full. */
void tcp_await_room(struct tcp_socket *self, struct tcp_socket *listener, int64_t deadline);

/* In tcp_options.c. */
int tcp_set_option(struct socket *socket, int level, int name, struct bytes value);
int tcp_get_option(struct socket *socket, int level, int name, struct option_reply *reply);
struct linux_tcp_info tcp_describe(struct socket *socket);
