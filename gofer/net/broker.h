/* What the parts of the network Gofer share: its state, and the host sockets that it holds. */
#pragma once

#include <errno.h>
#include <sys/socket.h>

#include "abi/wire/network.h"
#include "gofer/net/gofer.h"
#include "gofer/net/guard.h"
#include "platform/base/heap.h"
#include "platform/base/syscall.h"
#include "platform/base/table.h"
#include "platform/base/tree.h"
#include "platform/host/io.h"

#define NETWORK_CALL(...) ({ (int)HOST_SYSCALL(__VA_ARGS__); })

struct broker {
    const struct network_gofer_config *config;
    struct loop loop;
    struct guard_owner owner;
    struct guard *guard;

    struct source link;
    struct list unsent; /* messages that the link had no room for */
    size_t unsent_bytes;

    struct tree sockets;
    size_t sockets_max;
    uint64_t accepted_count;
    uint64_t socket_files_made;
    struct table conversations;
    struct list conversations_by_use;

    int routing;           /* a netlink socket for questions */
    struct source changes; /* and one for news */
    bool described;        /* since the last change */
};

enum held_state {
    HELD_FRESH,
    HELD_BOUND,
    HELD_LISTENING,
    HELD_CONNECTING,
    HELD_DONATED,
    HELD_ENDED
};

/* A host socket. The Gofer keeps a donated one too, so that it can end the connection. */
struct held {
    struct broker *broker;
    struct tree_link link; /* by its number on the wire */
    struct source source;  /* -1 once ended */
    int family, protocol;
    enum held_state state;
    uint16_t port;
    struct flow flow; /* a stream's; a listener's is the pattern for its connections */
    enum passage passage;
    const struct socket_mount *mount; /* these two say what a Unix socket was connected to */
    char *path;
    uint32_t room;             /* for more of a listener's connections */
    struct list conversations; /* a datagram socket's */
};

/* One message from the Sentry, and the reply that it gets if it is tagged. */
struct request {
    struct network_message message;
    struct bytes payload;
    struct network_message reply;
    struct bytes reply_payload;
};

/* In link.c. Serves the link; the process ends with it. */
int link_start(struct broker *broker);

/* `fd` is borrowed, or -1. Never blocks. */
void link_send(struct broker *broker, const struct network_message *message, struct bytes payload,
               int fd);

/* For what may be dropped when the Sentry is not keeping up. */
void link_offer(struct broker *broker, const struct network_message *message, struct bytes payload);

/* In held.c. */
struct host_address {
    union {
        struct sockaddr any;
        struct sockaddr_in in;
        struct sockaddr_in6 in6;
    };
    socklen_t length;
};

int host_address_make(int family, struct endpoint endpoint, uint32_t scope,
                      struct host_address *address);
struct endpoint host_address_endpoint(const struct host_address *address);
struct endpoint host_socket_name(int fd);

/* Only TCP, UDP and ping. */
int host_socket_open(int family, int protocol);
int host_socket_set(int fd, int level, int name, int value);

/* Applies those that the socket has. Gives -EPROTO for one that is not listed. */
int host_socket_configure(int fd, struct bytes options);

/* Takes `fd`, even on failure. */
int held_adopt(struct broker *broker, uint64_t number, int fd, struct held **held);

/* Makes the socket that a request describes. */
int held_create(struct broker *broker, const struct request *request, struct held **held);
struct held *held_find(struct broker *broker, uint64_t number);
void held_destroy(struct held *held, bool reset);
void held_abandon(struct held *held);
DEFINE_OWNED(held, held_abandon);

/* Ends every flow that a new policy does not allow. */
void held_review_all(struct guard_owner *owner);

/* The outbound flow of a request. Gives -EINVAL if it names no peer. */
int flow_of_request(const struct request *request, int protocol, struct flow *flow);
void flow_name_process(struct flow *flow, const struct request *request);

/* What a guest is told of a denial. */
int flow_denial(const struct flow *flow);

/* In streams.c. */
int stream_connect_out(struct broker *broker, struct request *request);
int stream_listen(struct held *held, const struct request *request);
int stream_add_room(struct held *held, uint32_t count);

/* Sends the Sentry the socket, in a message that is otherwise complete. */
void stream_donate(struct held *held, const struct network_message *message);

/* After this, no copy of the socket can send. */
void stream_end(struct held *held, bool reset);
void stream_review(struct held *held);

/* In datagrams.c. */
int datagrams_start(struct held *held);
int datagrams_route(struct request *request);
int datagrams_send(struct held *held, const struct request *request);
int datagrams_join(struct held *held, const struct request *request);
void datagrams_answer(struct guard_owner *owner, uint64_t token, struct endpoint server,
                      struct bytes reply);

/* In conversations.c: what the guard decided about each peer of a datagram socket. */
enum passage conversation_pass(struct held *held, const struct flow *flow, size_t length);
void conversations_end(struct held *held);
void conversations_review(struct broker *broker);

/* In topology.c. */
int topology_start(struct broker *broker);
int topology_describe(struct broker *broker, struct request *request);

/* In host_sockets.c. The first makes the Gofer's root, and needs every capability. */
int host_sockets_enter_root(const struct network_gofer_config *config);
int host_sockets_bind(struct broker *broker, const struct request *request);
int host_sockets_probe(struct broker *broker, const struct request *request);
int host_sockets_connect(struct broker *broker, const struct request *request);
bool host_sockets_still_allow(struct held *held);

/* In requests.c. Gives -EPROTO if the request is one that no Sentry makes. */
int request_serve(struct broker *broker, struct request *request);
