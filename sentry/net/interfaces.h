/*
 * The network's interfaces, addresses and routes: the Sentry's own loopback, and the others that
 * the container's namespace has. A guest cannot reconfigure them.
 */
#pragma once

#include "abi/linux/socket.h"
#include "abi/wire/network.h"

struct network;

enum { LOOPBACK_INDEX = 1, LOOPBACK_MTU = 65536, HARDWARE_ADDRESS_BYTES = 6 };

/* Pointers into it last until the caller next blocks. */
struct topology {
    struct network_link *links;
    struct network_address *addresses;
    struct network_route *routes;
    size_t link_count, address_count, route_count;
    bool is_current;
    uint64_t changes;
};

/* Declares `item`, for `kind` link, address or route. The body may not block. */
#define TOPOLOGY_FOR_EACH(kind, item, array, network)                   \
    for (const struct network_##kind *item = (network)->topology.array; \
         item < (network)->topology.array + (network)->topology.kind##_count; item++)

/* Leaves only loopback. Gives -ENOMEM. */
int interfaces_init(struct network *network);
void interfaces_free(struct network *network);

/* Asks the Gofer if something has changed; the second asks anyway, for its counters. May block. */
void interfaces_update(struct network *network);
void interfaces_read_afresh(struct network *network);
void interfaces_note_change(struct network *network);

/* These give NULL if there is none. A name ends at its first zero. */
const struct network_link *interface_numbered(const struct network *network, int index);
const struct network_link *interface_named(const struct network *network, struct bytes name);
const struct network_route *route_to(const struct network *network, struct ip_address address);

/* The interface that has the address, or zero. */
int interface_holding(const struct network *network, struct ip_address address);

/* In interface_ioctl.c: the SIOC calls, on a socket of this family; -ENOTTY for others. May block.
 */
int interface_ioctl(struct network *network, int family, uint32_t command, uaddr argument);

static inline struct ip_address ip_mask(int family, unsigned prefix)
{
    struct ip_address mask = ip_any(family);
    for (size_t index = family == AF_INET ? IPV4_OFFSET : 0; index < sizeof(mask.bytes); index++) {
        mask.bytes[index] = (uint8_t)(0xff00 >> MIN(prefix, 8U));
        prefix -= MIN(prefix, 8U);
    }
    return mask;
}
