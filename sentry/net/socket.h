/*
 * Sockets of every family, and the operations by which a protocol provides them. A protocol's type
 * starts with struct socket. Closing ends a socket's part in the network; references keep only its
 * memory. Whoever calls an operation holds the socket's file, so it stays open meanwhile.
 */
#pragma once

#include <netinet/tcp.h>
#include <sys/socket.h>

#include "sentry/net/network.h"
#include "sentry/net/options.h"
#include "sentry/net/uplink.h"
#include "sentry/vfs/vfs.h"

/* The bytes past `length` are zero. */
struct socket_address {
    size_t length;
    union {
        uint16_t family;
        struct linux_sockaddr_in in;
        struct linux_sockaddr_in6 in6;
        struct linux_sockaddr_un un;
        struct linux_sockaddr_nl nl;
        uint8_t storage[LINUX_SOCKET_ADDRESS_MAX];
    };
};

/* One send or receive. */
struct message {
    struct uio *io;
    uint32_t flags;                 /* MSG_ bits */
    struct socket_address *address; /* where to, or room for where from; may be NULL */
    struct bytes control_sent;
    struct writer control_received;
    uint32_t result_flags;
    int64_t deadline; /* set by socket_send_message and socket_receive_message */
};

/* The directions that have been shut down. */
enum { SHUT_RECEIVING = 1, SHUT_SENDING = 2, SHUT_BOTH = SHUT_RECEIVING | SHUT_SENDING };

enum {
    SOCKET_READABLE = POLLIN | POLLRDNORM,
    SOCKET_WRITABLE = POLLOUT | POLLWRNORM,
    SOCKET_CHANGED = SOCKET_READABLE | SOCKET_WRITABLE | POLLRDHUP | POLLHUP | POLLERR,
};

/* What a message costs in a buffer besides its bytes, about as on Linux. */
enum { MESSAGE_OVERHEAD = 768 };

struct socket;

/* The first five, `shutdown` and `set_option` may block. A missing one gives -EOPNOTSUPP; `poll`
 * and `close` are required. */
struct socket_ops {
    int (*bind)(struct socket *socket, const struct socket_address *address);
    int (*connect)(struct socket *socket, const struct socket_address *address, int64_t deadline);
    int64_t (*send)(struct socket *socket, struct message *message);
    int64_t (*receive)(struct socket *socket, struct message *message);

    /* Also runs when the backlog of a listener has changed. */
    int (*listen)(struct socket *socket);
    /* A connection has left the listener's queue. Required along with `listen`. */
    void (*accepted)(struct socket *listener);
    int (*pair)(struct socket *first, struct socket *second);
    int (*shutdown)(struct socket *socket, uint32_t directions);
    int (*name)(struct socket *socket, struct socket_address *address);
    /* accept names the peer even if the connection has already ended. */
    int (*peer_name)(struct socket *socket, struct socket_address *address, bool accepting);
    int (*set_option)(struct socket *socket, int level, int name, struct bytes value);
    int (*get_option)(struct socket *socket, int level, int name, struct option_reply *reply);
    /* The value for FIONREAD and its like, or -ENOTTY. */
    int64_t (*measure)(struct socket *socket, uint32_t command);
    uint32_t (*poll)(struct socket *socket);
    void (*close)(struct socket *socket);
};

#define SOCKET_CALL(socket, operation, ...) \
    ((socket)->ops->operation ? (socket)->ops->operation(socket, ##__VA_ARGS__) : -EOPNOTSUPP)

struct socket_identity {
    int pid;
    const struct id_table *ids;      /* where `pid` names the process */
    struct credentials *credentials; /* NULL for nobody */
};

struct socket {
    struct refcount references;
    const struct socket_ops *ops;
    struct network *network;
    struct list_link network_link; /* until it is closed */
    struct file *file;             /* not owned; NULL before it is accepted and once closed */
    int family, type, protocol;
    uint32_t user;
    uint64_t cookie;

    int state;         /* a TCP_ state, in every protocol */
    int error;         /* pending; positive */
    uint32_t shutdown; /* SHUT_ bits */
    struct wait_queue changed;
    struct list receive_line; /* for a connection or a datagram */
    struct options options;
    struct socket_identity peer_identity;

    /* A connected stream socket has both. */
    struct stream *incoming, *outgoing;

    struct outside outside;

    /* A listener owns the connections that wait to be accepted. */
    struct list pending;
    struct list_link pending_link;
    size_t backlog;

    /* For sentry/net/rights.c. */
    struct list rights_held;
    struct list_link flight_link;
    uint64_t flights, outside_flights;
};

/* As the syscall, without the flags of `type`. The result is to be opened or closed. */
int socket_create(struct network *network, int family, int type, int protocol,
                  struct socket **created);

/* For a protocol: starts a zeroed socket, as the caller's or as a connection of `listener`. */
void socket_init(struct socket *socket, const struct socket_ops *ops, struct network *network,
                 int family, int type, int protocol);
void socket_init_child(struct socket *socket, const struct socket *listener);

/* Gives the socket a file, which owns it from then on; or else closes it. May block. */
int socket_open(struct socket *socket, struct vfs *vfs, bool nonblocking, struct file **file);

/* For a restore: makes a file that has nothing to release the socket's own. */
void socket_attach(struct socket *socket, struct file *file);

/* For a socket without a file; drops its first reference. Never blocks. */
void socket_close(struct socket *socket);

/* NULL if the file is something else. */
struct socket *socket_of(const struct file *file);

struct socket *socket_take(struct socket *socket);
void socket_put(struct socket *socket);
DEFINE_OWNED(socket, socket_put);

/* These are their syscalls, and may block. An accepted socket is to be opened or closed. */
int socket_connect_to(struct socket *socket, const struct socket_address *address);
int socket_start_listening(struct socket *socket, int backlog);
int socket_accept(struct socket *listener, struct socket **accepted);
int64_t socket_send_message(struct socket *socket, struct message *message);
int64_t socket_receive_message(struct socket *socket, struct message *message);

/* As wait_on, with a socket's errors: -EAGAIN at the deadline, and no restart if there is one. */
int socket_wait(struct wait_queue *queue, uint32_t events, int64_t deadline);

/* How many bytes a read from a stream that is about to begin waits for. */
size_t socket_wanted_bytes(const struct socket *socket, const struct message *message);

/* The deadline of a call that may not wait. */
enum { AT_ONCE = 0 };

/* The POLL bits that follow from the error, shutdown and pending connections. */
uint32_t socket_common_events(const struct socket *socket);

/* Puts a connection in the listener's queue. */
void socket_offer(struct socket *listener, struct socket *connection);

static inline bool socket_backlog_is_full(const struct socket *listener)
{
    return listener->pending.length > listener->backlog;
}

static inline bool socket_is_closed(const struct socket *socket)
{
    return !list_is_linked(&socket->network_link);
}

static inline uint64_t socket_inode_number(const struct socket *socket)
{
    return socket->file ? socket->file->inode->attributes.number : 0;
}

static inline void socket_wake(struct socket *socket, uint32_t events)
{
    wait_queue_wake(&socket->changed, events);
}

/* Clears the pending error and gives it as a negative errno, or zero. */
static inline int socket_take_error(struct socket *socket)
{
    int error = socket->error;
    socket->error = 0;
    return -error;
}

/* Where a receive starts: beyond what earlier ones peeked at, under SO_PEEK_OFF. */
static inline size_t socket_peek_offset(const struct socket *socket, const struct message *message)
{
    return message->flags & MSG_PEEK ? (size_t)MAX(OPTION_OF(socket, SO_PEEK_OFF), 0) : 0;
}

/* Moves that offset for `length` bytes that were peeked at or removed. */
void socket_move_peek_offset(struct socket *socket, const struct message *message, size_t length);
