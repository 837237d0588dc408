/* Futexes as the guest passes them. */
#pragma once

#include <linux/futex.h>

#include "abi/linux/address.h"

enum { LINUX_FUTEX2_SIZE_U32 = 2, LINUX_FUTEX2_PRIVATE = 128 };

struct linux_futex_waitv {
    uint64_t value;
    uaddr address;
    uint32_t flags;
    uint32_t reserved;
};
_Static_assert(sizeof(struct linux_futex_waitv) == 24, "futex_waitv");

/* The lowest bit of a pointer to an entry marks a priority-inheriting futex. */
struct linux_robust_list_head {
    uaddr first;
    uint64_t futex_offset;
    uaddr pending;
};
