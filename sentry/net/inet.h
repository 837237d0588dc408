/* What TCP and UDP share, over IPv4 and IPv6: addresses, ports, routes and the IP options. */
#pragma once

#include "platform/base/ip.h"
#include "sentry/net/socket.h"

struct inet_socket {
    struct socket socket;
    struct endpoint local, remote;
    bool address_chosen, port_chosen; /* by bind, so that they outlast a connection */
    bool bound_by_guest; /* rather than by a send or connect, so the guest counts on its port */
    struct tree_link bound_link, receiving_link;

    uint32_t scope;        /* the interface of a link-local address */
    struct mutex changing; /* held to bind, listen, connect or send a datagram */

    struct list memberships;
    int32_t multicast_interface;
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
struct socket_address inet_format_scoped(int family, struct endpoint endpoint, uint32_t scope);

/* The same, and keeps the scope of a link-local address. */
int inet_parse_scoped(struct inet_socket *self, int family, const struct socket_address *address,
                      struct endpoint *endpoint);

enum { ROUTE_INSIDE, ROUTE_OUTSIDE };

/*
 * Fills in what is unspecified in `to`, gives the address to send from, and says whether `to` is
 * the sandbox itself. For the outside, `from` may be left to the host. May block.
 */
int inet_route(const struct inet_socket *self, struct ip_address *to, struct ip_address *from);

/* Whether the network lets the socket bind the address. May block. */
bool inet_has_address(const struct socket *socket, struct ip_address address);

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

/*
 * The same, and holds the port in the container's namespace too, if there is one that has the
 * address. The caller holds `changing`. May block.
 */
int inet_reserve_port(struct inet_socket *self);

/*
 * For a restore. The first takes `local.port`, whoever shares it. The second holds it outside too,
 * if the network has the address, and never moves to another port. May block.
 */
void inet_resume_port(struct inet_socket *self);
int inet_reserve_same_port(struct inet_socket *self);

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

/* For a socket that has just been bound outside. */
void inet_join_outside(struct inet_socket *self);
void inet_leave_groups(struct inet_socket *self);
