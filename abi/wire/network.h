/*
 * The wire between the Sentry and the network Gofer: one SOCK_SEQPACKET socket, on which each
 * message is a struct network_message and a payload. The Gofer serves them in order, and ends if
 * one is malformed. Both ends are the same build, so the format has no version.
 *
 * A request whose `tag` is not zero gets a NETWORK_REPLY with that tag. FD is a donated descriptor:
 * always a stream that is already connected, which the Gofer never connects again.
 */
#pragma once

#include "platform/base/ip.h"

enum {
    NETWORK_PAYLOAD_MAX = 64 * 1024,
    NETWORK_NAME_BYTES = 16,
    NETWORK_ACCEPT_WINDOW = 16, /* connections that a listener sends before it hears of room */
};

/* The Sentry numbers its sockets below this, and the Gofer the accepted ones from it on. */
#define NETWORK_FIRST_ACCEPTED (UINT64_C(1) << 63)

enum network_type {
    /* From the Sentry. `options` is an array of struct network_option. */
    NETWORK_DESCRIBE = 1, /* -> a struct network_census and its records */
    NETWORK_ROUTE,        /* peer, options -> local: where a datagram would come from */
    NETWORK_BIND,         /* socket (new), local, options */
    NETWORK_CONNECT,      /* socket (new or bound), peer, options -> local; see CONNECTED */
    NETWORK_LISTEN,       /* socket, number (the backlog), options */
    NETWORK_ROOM,         /* socket, number: the listener can take that many more */
    NETWORK_CONFIGURE,    /* socket, options */
    NETWORK_JOIN,         /* socket, peer (a group), local, interface, number (zero to leave) */
    NETWORK_SEND,         /* socket, peer, local, hops, traffic_class, a datagram */
    NETWORK_CLOSE,        /* socket, number (whether to reset the connection) */
    NETWORK_UNIX_BIND,    /* socket (new), export, number (a mode), a path within the export */
    NETWORK_UNIX_CONNECT, /* socket (new), export, a path; see CONNECTED */
    NETWORK_UNIX_PROBE,   /* socket (new), export, a path: EADDRINUSE if anything listens there */

    /* From the Gofer. */
    NETWORK_REPLY = 128,
    NETWORK_CONNECTED, /* socket, error or else local and FD; can come before the reply */
    NETWORK_ACCEPTED,  /* socket, accepted, local, peer, FD */
    NETWORK_RECEIVED,  /* socket, local, peer, interface, hops, traffic_class, a datagram */
    NETWORK_FAILED,    /* socket, peer, error, number; with ICMP's error, `local` is its sender */
    NETWORK_CHANGED,   /* what NETWORK_DESCRIBE last gave is out of date */
};

/* NETWORK_CONNECTED's `number`: FD is a Unix socket, which has none of TCP's options. */
enum { NETWORK_NOT_TCP = 1 };

/* NETWORK_FAILED's `number`: zero for a send that failed, else as in sock_extended_err. */
#define NETWORK_CAUSE(origin, type, code) ((uint32_t)(origin) | (type) << 8 | (code) << 16)

struct network_endpoint {
    struct ip_address address;
    uint32_t port;
};

struct network_message {
    uint64_t tag, socket, accepted;
    uint16_t type;
    uint8_t family, protocol; /* of a new socket; IPPROTO_ICMP is ping in either family */
    uint32_t error;
    struct network_endpoint local, peer;
    uint32_t interface; /* the scope of a link-local address */
    uint32_t export;    /* as the file Gofer numbers them */
    uint32_t number;
    uint16_t hops, traffic_class;
    uint32_t pid, padding; /* the guest process, for the audit log */
    char command[NETWORK_NAME_BYTES];
};

/* One of abi/wire/network_options.def. */
struct network_option {
    int32_t level, name, value;
};

enum { NETWORK_LINKS_MAX = 128, NETWORK_ADDRESSES_MAX = 256, NETWORK_ROUTES_MAX = 512 };

/* That many links, addresses and routes follow, in that order. */
struct network_census {
    uint32_t links, addresses, routes;
};

/* The fields of these three are rtnetlink's. */
struct network_link {
    uint64_t received_packets, sent_packets, received_bytes, sent_bytes;
    int32_t index;
    uint32_t flags, mtu, queue_length;
    uint16_t hardware_type;
    uint8_t hardware_address[6];
    char name[NETWORK_NAME_BYTES];
    uint8_t state, padding[7];
};

struct network_address {
    struct ip_address address, broadcast;
    int32_t interface;
    uint8_t prefix, flags, scope, padding;
};

struct network_route {
    struct ip_address destination, gateway, source; /* unspecified where there is none */
    int32_t interface;
    uint32_t metric;
    uint8_t prefix, table, origin, scope, type, padding[3];
};

_Static_assert(sizeof(struct network_message) == 112, "no padding");
_Static_assert(sizeof(struct network_link) == 80, "no padding");
_Static_assert(sizeof(struct network_address) == 40, "no padding");
_Static_assert(sizeof(struct network_route) == 64, "no padding");
_Static_assert(sizeof(struct network_census) + NETWORK_LINKS_MAX * sizeof(struct network_link) +
                       NETWORK_ADDRESSES_MAX * sizeof(struct network_address) +
                       NETWORK_ROUTES_MAX * sizeof(struct network_route) <=
                   NETWORK_PAYLOAD_MAX,
               "one message");

static inline struct network_endpoint network_endpoint_of(struct endpoint endpoint)
{
    return (struct network_endpoint){endpoint.address, endpoint.port};
}

static inline struct endpoint endpoint_of_network(struct network_endpoint endpoint)
{
    return (struct endpoint){endpoint.address, (uint16_t)endpoint.port};
}
