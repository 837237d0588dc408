/*
 * Sockets in a checkpoint. Each is first described alone, in a state in which it can be closed, as
 * if its peer had gone. A deferred step adds what leads to other sockets and to files. Last, a
 * restore asks the network Gofer for its ports again. All of it may block.
 */
#pragma once

#include "sentry/net/datagram.h"
#include "sentry/net/inet.h"
#include "sentry/vfs/file_image.h"

extern const struct file_kind socket_kind;

/* Every open socket. When saving, nothing arrives from outside until the image is closed. */
int network_visit(struct image *image);

/* The rest is for the protocols. As image_object, but the image keeps the only reference. */
int socket_visit_borrowed(struct image *image, struct socket **socket);

int socket_address_visit(struct image *image, struct socket_address *address, size_t longest);
int options_visit(struct image *image, struct socket *socket);
int outside_visit_options(struct image *image, struct socket *socket);

/* When loading: tells the guest's polls and signals of the socket's error, once they are back. */
int socket_announce_reset(struct image *image, struct socket *socket);

/* `*visited` may be NULL. Loading charges them, and they are to be put after a failure too. */
int rights_visit(struct image *image, struct network *network, struct rights **visited);

/* `*visited` is NULL when loading, and is to be put after a failure too. */
int datagram_visit(struct image *image, struct socket *holder, struct datagram **visited);
int datagram_queue_visit(struct image *image, struct socket *holder, struct datagram_queue *queue);

/* Whether a stream socket is on a connection; and in the deferred step, with whom and what. */
int stream_visit(struct image *image, struct socket *socket);
int stream_visit_links(struct image *image, struct socket *socket);

void endpoint_visit(struct image *image, struct endpoint *endpoint);
int inet_visit_memberships(struct image *image, struct inet_socket *self);

/* The two steps of each protocol. The first visits `state`. */
int unix_visit(struct image *image, struct socket *socket);
int unix_visit_links(struct image *image, struct socket *socket);
int tcp_visit(struct image *image, struct socket *socket);
int tcp_visit_links(struct image *image, struct socket *socket);
int udp_visit(struct image *image, struct socket *socket);
int netlink_visit(struct image *image, struct socket *socket);
