/* Readiness of host descriptors. */
#pragma once

#include "platform/base/tree.h"

struct watch;

/* Runs under the kernel lock but in no fiber, so it may not block. `events` are POLL bits. */
typedef void watch_ready(struct watch *watch, uint32_t events);

/* Zeroed is stopped. */
struct watch {
    struct tree_link link;
    int fd;
    watch_ready *ready;
};

/*
 * Edge-triggered: `ready` runs for what is ready now, and again after each change. A descriptor
 * can have one watch. A regular file gives -EPERM, as it is always ready.
 */
int watch_start(struct watch *watch, int fd, uint32_t events, watch_ready *ready);

/* Call it before closing the descriptor. Accepts a stopped watch. */
void watch_stop(struct watch *watch);
