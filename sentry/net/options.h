/* Socket options: their storage, the SOL_SOCKET level, and what the other levels share. */
#pragma once

#include "abi/linux/socket.h"
#include "platform/base/bytes.h"

struct socket;

enum option_slot {
#define OPTION(level, name, ...) OPTION_##name,
#include "sentry/net/options.def"
#undef OPTION
    OPTION_COUNT
};

/* An accepted socket starts with a copy of its listener's. */
struct options {
    int32_t values[OPTION_COUNT];
    int64_t receive_timeout, send_timeout; /* NEVER for none */
    struct linux_linger linger;
    bool send_buffer_chosen;
};

/* OPTION_OF(socket, SO_RCVBUF) can be read and assigned. */
#define OPTION_OF(socket, name) ((socket)->options.values[OPTION_##name])

/* What getsockopt answers. The length is reported after -ERANGE too. */
struct option_reply {
    struct span room;
    size_t length;
};

void options_init(struct options *options);

/* For any level. The first may block. */
int socket_set_option(struct socket *socket, int level, int name, struct bytes value);
int socket_get_option(struct socket *socket, int level, int name, struct option_reply *reply);

/* For what options.def lists, and -ENOPROTOOPT for the rest. */
int options_set_listed(struct socket *socket, int level, int name, int32_t value);
int options_get_listed(struct socket *socket, int level, int name, struct option_reply *reply);

/* Gives -EINVAL if the value is too short. */
int option_read(struct bytes value, struct span to);

/* These cut the answer to the room that there is, and give zero. */
int option_reply_bytes(struct option_reply *reply, struct bytes value);
int option_reply_int(struct option_reply *reply, int32_t value);
