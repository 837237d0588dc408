/* The network's interfaces. Loopback is the only one, and a guest cannot reconfigure it. */
#pragma once

#include "abi/linux/socket.h"
#include "platform/base/bytes.h"

enum { LOOPBACK_INDEX = 1, LOOPBACK_MTU = 65536, HARDWARE_ADDRESS_BYTES = 6 };

struct interface {
    int index;
    const char *name;
    uint32_t flags; /* IFF_ bits */
    uint32_t mtu, queue_length;
    uint16_t hardware_type;
    uint8_t hardware_address[HARDWARE_ADDRESS_BYTES];
};

extern const struct interface loopback_interface;

/* Both give NULL if there is none. The name ends at its first zero. */
const struct interface *interface_numbered(int index);
const struct interface *interface_named(struct bytes name);

/* The SIOC calls, on a socket of this family; -ENOTTY for others. May block. */
int interface_ioctl(int family, uint32_t command, uaddr argument);
