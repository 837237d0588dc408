/* Sockets and their addresses as arguments. */
#pragma once

#include "sentry/net/socket.h"

struct task;

/* Gives a reference to a file whose `data` is a socket, or -EBADF or -ENOTSOCK. */
int socket_file_get(struct task *task, int fd, struct file **file);

int socket_address_copy_in(struct socket_address *address, uaddr from, int length);

/* Copies at most `room` bytes of it out. The caller reports the whole length. */
int socket_address_copy_part_out(const struct socket_address *address, uaddr to, int room);

/* As getsockname: `length` holds the room, and gets the whole length. */
int socket_address_copy_out(const struct socket_address *address, uaddr to, uaddr length);
