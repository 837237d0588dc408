/* Readiness as the guest asks for it. */
#pragma once

#include <assert.h>

#include "abi/linux/address.h"

struct linux_pollfd {
    int32_t fd;
    uint16_t events;
    uint16_t returned;
};

struct __attribute__((packed)) linux_epoll_event {
    uint32_t events;
    uint64_t data;
};
static_assert(sizeof(struct linux_epoll_event) == 12, "epoll_event");

/* How pselect6 and io_pgetevents pass a signal mask. */
struct linux_mask_argument {
    uaddr mask;
    uint64_t size;
};
