/* Native asynchronous I/O as the guest passes it. */
#pragma once

#include <assert.h>

#include "abi/linux/address.h"

struct linux_iocb {
    uint64_t data;
    uint32_t key;
    uint32_t transfer_flags; /* RWF_ */
    uint16_t command;
    int16_t priority;
    uint32_t fd;
    uaddr buffer;
    uint64_t length;
    int64_t offset;
    uint64_t reserved;
    uint32_t flags;
    uint32_t event_fd;
};
static_assert(sizeof(struct linux_iocb) == 64, "iocb");

struct linux_io_event {
    uint64_t data;
    uaddr request;
    int64_t result;
    int64_t second_result;
};
