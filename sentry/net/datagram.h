/* Messages that keep their boundaries, and the queues in which every protocol holds them. */
#pragma once

#include "platform/base/ip.h"
#include "sentry/net/control.h"

/* How a UDP datagram travelled. */
struct journey {
    struct endpoint from, to;
    uint8_t hops, traffic_class;
    bool leaves;       /* for an address that is not the sandbox's */
    int32_t interface; /* zero if it is not known */
    int32_t error;     /* why it was refused, if it was */
    uint32_t cause;    /* a NETWORK_CAUSE; `from` is then who refused it */
};

struct datagram {
    struct refcount references;
    struct list_link link;
    struct socket *payer; /* a Unix sender, whose buffer it counts against */
    struct socket_address source;
    struct ancillary ancillary;
    struct journey journey;
    int64_t arrival; /* real time; zero unless the receiver wanted it then */
    size_t length;
    uint8_t data[];
};

/* Zeroed is empty. */
struct datagram_queue {
    struct list datagrams;
    size_t bytes;
};

/* NULL without memory. */
struct datagram *datagram_allocate(size_t length);

/* Holds `prefix`, then all that remains of `from`, which may be NULL. May block. */
int datagram_create(struct bytes prefix, struct uio *from, struct datagram **created);

void datagram_put(struct datagram *datagram);
DEFINE_OWNED(datagram, datagram_put);

static inline struct bytes datagram_bytes(const struct datagram *datagram)
{
    return bytes_make(datagram->data, datagram->length);
}

/* What the queue counts against a buffer size. */
static inline size_t datagram_queue_cost(const struct datagram_queue *queue)
{
    return queue->bytes + queue->datagrams.length * MESSAGE_OVERHEAD;
}

/* The length of the first datagram, or zero. */
size_t datagram_queue_next_length(const struct datagram_queue *queue);

/* Takes over the reference. The second also notes the time, and wakes the receiver. */
void datagram_append(struct socket *receiver, struct datagram_queue *queue,
                     struct datagram *datagram);
void datagram_enqueue(struct socket *receiver, struct datagram_queue *queue,
                      struct datagram *datagram, uint32_t events);

/* Gives the first datagram with its reference, or NULL. */
struct datagram *datagram_dequeue(struct datagram_queue *queue);

void datagram_queue_clear(struct datagram_queue *queue);

/* What a receive has found. */
struct arrival {
    struct datagram *datagram; /* referenced; NULL if no more can come */
    size_t offset;             /* of what has not been peeked at */
};

/* Waits for a datagram, and takes it off the queue unless the message only peeks. */
int datagram_await(struct socket *socket, struct datagram_queue *queue,
                   const struct message *message, struct arrival *arrival);

/* Fills the message with the bytes, source and time, and gives recvmsg's result. May block. */
int64_t datagram_copy_out(struct socket *socket, struct arrival arrival, struct message *message);

/* The POLL bits but those for writing. */
uint32_t datagram_events(const struct socket *socket, const struct datagram_queue *queue);
