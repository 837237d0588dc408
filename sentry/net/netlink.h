/*
 * Netlink sockets, which can only ask the kernel. A request is answered in full as it is sent, and
 * no group ever hears of an event.
 */
#pragma once

#include "sentry/net/datagram.h"

#include <linux/netlink.h>

int netlink_create(struct network *network, int type, int protocol, struct socket **created);

/* Queues the bytes as a datagram from the kernel, as mq_notify needs. Never blocks. */
int netlink_deliver(struct socket *socket, struct bytes bytes);

/* One request, and the way to answer it. */
struct exchange {
    struct socket *socket;
    struct nlmsghdr header;
    struct bytes payload;
    bool is_dump;

    /* The rest is private. */
    struct writer batch; /* replies that will share a datagram */
    size_t reply_start;
    int error;
};

/* A reply starts with its fixed part and goes on with attributes, up to 1 KiB in all. */
void reply_begin(struct exchange *exchange, uint16_t type, struct bytes fixed);
void reply_attribute(struct exchange *exchange, uint16_t type, struct bytes value);
void reply_number(struct exchange *exchange, uint16_t type, uint32_t value);
void reply_string(struct exchange *exchange, uint16_t type, const char *value);

/* The value of an attribute after the request's fixed part; empty if there is none. */
struct bytes request_attribute(const struct exchange *exchange, size_t fixed_length, uint16_t type);

/* The protocols. They add replies, or give the error to acknowledge with. Neither blocks. */
int netlink_answer_route(struct exchange *exchange);
int netlink_answer_diagnosis(struct exchange *exchange);
