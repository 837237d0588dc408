/* Reference counts. They are not atomic: the kernel lock guards them. */
#pragma once

#include "platform/base/macros.h"

struct refcount {
    uint64_t count;
};

#define REFCOUNT_ONE ((struct refcount){1})

static inline void refcount_take(struct refcount *references)
{
    CHECK(references->count > 0);
    references->count++;
}

/* Returns whether that was the last reference. */
static inline bool refcount_drop(struct refcount *references)
{
    CHECK(references->count > 0);
    return --references->count == 0;
}
