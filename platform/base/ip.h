/* Internet addresses. An IPv4 one is held in its IPv6-mapped form, so one type serves both. */
#pragma once

#include <netinet/in.h>

#include "platform/base/bytes.h"

struct ip_address {
    uint8_t bytes[16];
};

struct endpoint {
    struct ip_address address;
    uint16_t port;
};

enum { IPV4_OFFSET = 12, IPV4_BYTES = 4 };

/* clang-format off */
#define IPV4_INITIALIZER(a, b, c, d) {{[10] = 0xff, 0xff, a, b, c, d}}
#define IPV6_LOOPBACK_INITIALIZER {{[15] = 1}}
/* clang-format on */
#define IPV4(a, b, c, d) ((struct ip_address)IPV4_INITIALIZER(a, b, c, d))

static inline struct ip_address ip_from_four(const uint8_t bytes[IPV4_BYTES])
{
    return IPV4(bytes[0], bytes[1], bytes[2], bytes[3]);
}

static inline bool ip_equal(struct ip_address left, struct ip_address right)
{
    return bytes_equal(BYTES_OF(left), BYTES_OF(right));
}

static inline bool ip_is_four(struct ip_address address)
{
    return ip_equal(address, ip_from_four(&address.bytes[IPV4_OFFSET]));
}

static inline int ip_family(struct ip_address address)
{
    return ip_is_four(address) ? AF_INET : AF_INET6;
}

static inline struct ip_address ip_any(int family)
{
    return family == AF_INET ? IPV4(0, 0, 0, 0) : (struct ip_address){0};
}

static inline struct ip_address ip_loopback(int family)
{
    return family == AF_INET ? IPV4(127, 0, 0, 1) : (struct ip_address)IPV6_LOOPBACK_INITIALIZER;
}

static inline bool ip_is_any(struct ip_address address)
{
    return ip_equal(address, ip_any(ip_family(address)));
}

static inline bool ip_is_multicast(struct ip_address address)
{
    return ip_is_four(address) ? address.bytes[IPV4_OFFSET] >> 4 == 0xe : address.bytes[0] == 0xff;
}

static inline bool ip_is_broadcast(struct ip_address address)
{
    return ip_equal(address, IPV4(255, 255, 255, 255)) ||
           ip_equal(address, IPV4(127, 255, 255, 255));
}

/* Whether the sandbox itself has the address. */
static inline bool ip_is_local(struct ip_address address)
{
    if (ip_is_four(address))
        return address.bytes[IPV4_OFFSET] == 127 && !ip_is_broadcast(address);
    return ip_equal(address, ip_loopback(AF_INET6));
}

/* The four or sixteen bytes that stand for the address in `family`. */
static inline struct bytes ip_bytes(const struct ip_address *address, int family)
{
    return bytes_after(BYTES_OF(*address), family == AF_INET ? IPV4_OFFSET : 0);
}

static inline bool endpoint_equal(struct endpoint left, struct endpoint right)
{
    return left.port == right.port && ip_equal(left.address, right.address);
}
