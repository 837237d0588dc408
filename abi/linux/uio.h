/* Scatter-gather vectors as the guest passes them. */
#pragma once

#include "abi/linux/address.h"

struct linux_iovec {
    uaddr base;
    uint64_t length;
};

enum {
    LINUX_IOV_MAX = 1024,
    LINUX_TRANSFER_MAX = 0x7ffff000, /* the most that one read or write moves */
};
