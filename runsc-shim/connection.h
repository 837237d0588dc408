/* The command's end of the control protocol (abi/wire/control.h), and Unix sockets. */
#pragma once

#include "platform/host/control.h"

/* How long the other end may keep us waiting. */
enum { PATIENCE_SECONDS = 60 };

struct descriptors {
    int numbers[CONTROL_DESCRIPTORS_MAX];
    size_t count;
};

void descriptors_add(struct descriptors *descriptors, int fd);

/* Each gives a descriptor. Only socket_connect gives a negative errno, and records nothing. */
int socket_listen(int directory, const char *name);
int socket_connect(int directory, const char *path);

/* Bounds the wait of each later send and receive. */
void socket_limit_patience(int socket, int seconds);

/* Makes a connection whose first end does not wait for ever. */
int connection_pair(int ends[2]);

/* These two give a negative errno and record nothing. `descriptors` may be NULL. */
int socket_send(int socket, struct bytes bytes, const struct descriptors *descriptors);
int connection_send(int connection, enum control_type type, struct bytes body,
                    const struct descriptors *descriptors);

/* Receives a reply, and fails with its text if it is an error. `*result` borrows from `reply`. */
int connection_await(int connection, struct control_message *reply, struct reader *result);

/* Its two halves, for when other messages may come first. */
int connection_receive(int connection, struct control_message *message);
int connection_read_reply(const struct control_message *reply, struct reader *result);

/* Receives the wait status of the connection's process. Gives -1, unrecorded, if there is none. */
int connection_await_exit(int connection);

/* Sends a request and awaits a reply that has no result. */
int connection_request(int connection, enum control_type type, const struct text *body,
                       const struct descriptors *descriptors);
