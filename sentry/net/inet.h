/* What TCP and UDP share, over IPv4 and IPv6: addresses, ports, routes and the IP options. */
#pragma once

#include "platform/base/ip.h"
#include "sentry/net/socket.h"

struct inet_socket {
    struct socket socket;
    struct endpoint local, remote;
    bool address_chosen, port_chosen; /* by bind, so that they outlast a connection */
    struct tree_link bound_link, receiving_link;

    struct list memberships;
    bool multicast_on_loopback; /* IP_MULTICAST_IF has named it */
    struct ip_address multicast_source;
};

int inet_create(struct network *network, int family, int type, int protocol,
                struct socket **created);

/* For TCP and UDP: the part of a new socket after socket_init, and of closing. */
void inet_init(struct inet_socket *self);
void inet_close(struct inet_socket *self);

static inline struct inet_socket *inet_of(struct socket *socket)
{
    return CONTAINER_OF(socket, struct inet_socket, socket);
}

/* Reads an address that must be of `family`. */
int inet_parse_address(int family, const struct socket_address *address, struct endpoint *endpoint);
struct socket_address inet_format_address(int family, struct endpoint endpoint);

/*
 * Fills in what is unspecified in `to`, and gives the address to send from. Gives -ENETUNREACH for
 * whatever is not the sandbox itself.
 */
int inet_route(const struct inet_socket *self, struct ip_address *to, struct ip_address *from);

/* Forgets the peer, and what connecting chose. */
void inet_disconnect(struct inet_socket *self);

/* For socket_ops. */
int inet_bind(struct socket *socket, const struct socket_address *address);
int inet_name(struct socket *socket, struct socket_address *address);
int inet_peer_name(struct socket *socket, struct socket_address *address, bool accepting);

/* In inet_ports.c. Zero asks for an ephemeral port. Gives -EADDRINUSE. */
int inet_take_port(struct inet_socket *self, uint16_t port);

/* Takes an ephemeral port unless it has a port. */
int inet_ensure_port(struct inet_socket *self);

/* For a new connection of `listener`. */
void inet_share_port(struct inet_socket *self, struct inet_socket *listener);
void inet_release_port(struct inet_socket *self);

/* Lets inet_find_receiver find a socket that has a port, or not. */
int inet_start_receiving(struct inet_socket *self);
void inet_stop_receiving(struct inet_socket *self);

/* Whether another socket is connected from this one's port between these two. */
bool inet_connection_exists(struct inet_socket *self, struct ip_address from, struct endpoint to);

/* The socket that traffic goes to, or NULL. */
struct inet_socket *inet_find_receiver(struct ports *ports, struct endpoint from,
                                       struct endpoint to);

/* Each socket that would take it, starting from NULL. */
struct inet_socket *inet_next_receiver(struct ports *ports, struct inet_socket *after,
                                       struct endpoint from, struct endpoint to);

/* In inet_options.c, for SOL_IP and SOL_IPV6. */
int inet_set_option(struct socket *socket, int level, int name, struct bytes value);
int inet_get_option(struct socket *socket, int level, int name, struct option_reply *reply);
bool inet_is_member(const struct inet_socket *self, struct ip_address group);
void inet_leave_groups(struct inet_socket *self);
