/* Unix sockets, of all three types. */
#pragma once

#include "sentry/net/datagram.h"
#include "sentry/vfs/walk.h"

struct unix_socket {
    struct socket socket;
    struct socket_address name; /* its length is zero until it is bound */
    struct path path;           /* that it is bound to */
    bool owns_abstract_name;
    struct table_link name_link;
    struct mutex binding;

    struct unix_socket *peer;           /* referenced; it may have closed */
    struct socket_address outside_peer; /* the host's socket that it connected to */
    struct wait_queue room;             /* in its backlog or its queue of datagrams */

    struct datagram_queue queue;
    size_t unreceived;   /* the cost of its datagrams in others' queues */
    bool wants_room;     /* to hear when that falls */
    struct waiter relay; /* passes on the peer's `room` to those who poll this socket */
};

int unix_create(struct network *network, int type, int protocol, struct socket **created);

static inline struct unix_socket *unix_of(struct socket *socket)
{
    return CONTAINER_OF(socket, struct unix_socket, socket);
}

/* In unix_names.c. The first two may block. */
int unix_bind(struct socket *socket, const struct socket_address *address);

/* Gives a reference to the open socket of the same type that has the address. */
int unix_find(struct socket *socket, const struct socket_address *address, struct socket **found);

/* Gives a name to a socket that has none, if it passes credentials. */
int unix_bind_for_credentials(struct socket *socket);

/* These give -EADDRINUSE. The second takes the abstract name that the socket has been given. */
int unix_occupy_file(struct unix_socket *self, const struct path *path);
int unix_occupy_name(struct unix_socket *self);
void unix_unbind(struct unix_socket *self);
int unix_name(struct socket *socket, struct socket_address *address);
int unix_peer_name(struct socket *socket, struct socket_address *address, bool accepting);

/* The name without its family; a path has no terminator. */
struct bytes unix_name_bytes(const struct socket_address *address);

/*
 * In unix_outside.c; both may block. The first has the Gofer make the file, if it is in a bind
 * mount, and gives whether it did. The second is for a file that no guest socket is bound to.
 */
int unix_create_outside(struct socket *socket, const char *text, struct path *created);
int unix_connect_outside(struct socket *socket, const struct socket_address *address);

/* For a restore: makes the file anew, in place of one that nothing listens at. May block. */
int unix_create_again(struct socket *socket, const struct pathname *name,
                      const struct creation *creation, struct path *created);

/* In unix_datagram.c, for SOCK_DGRAM and SOCK_SEQPACKET. */
int unix_datagram_connect(struct socket *socket, const struct socket_address *address,
                          int64_t deadline);
int64_t unix_datagram_send(struct socket *socket, struct message *message);
int64_t unix_datagram_receive(struct socket *socket, struct message *message);
int64_t unix_datagram_measure(struct socket *socket, uint32_t command);
uint32_t unix_datagram_poll(struct socket *socket);
void unix_discard_datagrams(struct unix_socket *self);

/* Counts the datagram against the sender's buffer, until it leaves the receiver's queue. */
void unix_charge_sender(struct socket *sender, struct datagram *datagram);

/* Tells those who poll the socket when its peer has room again. */
void unix_watch_peer(struct unix_socket *self);

/* Replaces the peer. Accepts NULL. */
void unix_set_peer(struct unix_socket *self, struct unix_socket *peer);
