/* Control messages, and the credentials and files that they carry through Unix sockets. */
#pragma once

#include "sentry/net/rights.h"
#include "sentry/net/socket.h"

/* Room for all that one receive can produce. */
enum { CONTROL_RECEIVED_MAX = 2048 };

struct control {
    int level, type;
    struct bytes data;
};

/* Takes the next message off `rest`. Gives 1, 0 at the end, or -EINVAL. */
int control_next(struct bytes *rest, struct control *control);

/* Adds what fits to a message being received, and MSG_CTRUNC if that is not all. */
void control_put(struct message *message, int level, int type, struct bytes data);
void control_put_int(struct message *message, int level, int type, int32_t value);

/* Zeroed is empty. */
struct ancillary {
    bool has_sender;
    struct linux_ucred sender;
    const struct id_table *sender_ids;
    struct rights *rights;
};

/* Never blocks: see rights_put. */
void ancillary_free(struct ancillary *ancillary);
#define SCOPED_ANCILLARY(name) __attribute__((cleanup(ancillary_free))) struct ancillary name = {0}

/* Reads the control messages of a send. Free `ancillary` after a failure too. */
int ancillary_parse(struct socket *socket, const struct message *message,
                    struct ancillary *ancillary);

/* Names the caller as the sender, if none is named and either end may want to know. */
void ancillary_sign(struct ancillary *ancillary, const struct socket *from,
                    const struct socket *to);

/* A pid in `ids` as the caller sees it: zero if it is in another container's process view. */
int pid_for_caller(int pid, const struct id_table *ids);

bool ancillary_same_sender(const struct ancillary *first, const struct ancillary *second);

/* Hands it to the receiver: installs the files, and adds the control messages. Never blocks. */
void ancillary_deliver(const struct ancillary *ancillary, struct socket *socket,
                       struct message *message);
