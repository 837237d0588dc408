/*
 * The Sentry's end of the link to the network Gofer (abi/wire/network.h), and the part of a socket
 * that stands for one of the Gofer's. If the Gofer is lost, so is the container.
 */
#pragma once

#include "abi/wire/network.h"
#include "platform/base/text.h"
#include "platform/host/io.h"
#include "platform/sched/watch.h"

struct network;
struct socket;

/* What the Gofer says unasked. */
struct notice {
    struct network_message message;
    struct bytes payload;
    int fd; /* -1 if none came; whoever takes it leaves -1 */
};

/* Runs in the link's own fiber, which has no caller, and may not block. */
typedef void notice_heard(struct socket *socket, struct notice *notice);

/* Zeroed has no socket outside. */
struct outside {
    struct tree_link link; /* by its number on the wire */
    notice_heard *heard;
    struct budget *budget;   /* pays for what arrives */
    uint32_t owed;           /* a listener's: connections for which the Gofer has no room back */
    uint64_t options_chosen; /* a bit for each line of abi/wire/network_options.def */

    /* For sentry/net/host_stream.c. */
    struct host_file *stream;
    bool is_tcp;
    struct watch watch;
    uint64_t changes;
};

/*
 * Takes `fd`, even on failure. Nothing is sent until a guest needs it. `lost` is called once if the
 * Gofer goes or leaves a caller waiting for five minutes, and may not block; calls then give
 * ENETDOWN.
 */
int uplink_create(struct network *network, int fd, void (*lost)(void *argument), void *argument);

/* Closes the link, if there is one, which ends the Gofer. Sockets may outlast it. May block. */
void uplink_end(struct network *network);

/* Call it once the network is no longer held. */
void uplink_resume(struct network *network);

/*
 * Gives the Gofer's error, or EAGAIN while the network is held. `reply` and `answer` may be NULL.
 * May block, uninterruptibly.
 */
int uplink_call(struct network *network, struct network_message request, struct bytes payload,
                struct network_message *reply, struct text *answer);

/* Expects no reply, and never blocks. Call it only after some uplink_call. */
void uplink_post(struct network *network, const struct network_message *message,
                 struct bytes payload);

/* Returns once nothing waits for room on the link. May block, uninterruptibly. */
void uplink_drain(struct network *network);

static inline bool outside_exists(const struct outside *outside)
{
    return tree_is_linked(&outside->link);
}

/* Numbers the socket, for a request that makes it. Zero asks for a new number. */
void outside_open(struct socket *socket, uint64_t number, notice_heard *heard);

/* A request about the socket. */
struct network_message outside_message(const struct socket *socket, enum network_type type);

/* Accepts a socket that has none outside. Never blocks. */
void outside_close(struct socket *socket, bool reset);

/* Starts or resizes the outside's backlog. May block. */
int outside_listen(struct socket *listener);

/* Lets the Gofer send more connections, if there is room. Call it whenever there may be. */
void outside_offer_room(struct socket *listener);

/* In outside_options.c. */
enum { OUTSIDE_OPTIONS_MAX = 64 };

struct outside_options {
    struct network_option chosen[OUTSIDE_OPTIONS_MAX];
};

/* Those that the guest has set, as a request's payload. */
struct bytes outside_options(const struct socket *socket, struct outside_options *storage);

/* Gives a new connection those that `chooser` has set, perhaps since the Gofer last heard. */
void outside_pass_options(struct socket *socket, const struct socket *chooser);

/* The guest has set an option. Never blocks. */
void outside_note_option(struct socket *socket, int level, int name);
