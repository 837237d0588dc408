/* Waiting for any of several descriptors, as poll and select do. */
#pragma once

#include "abi/linux/poll.h"
#include "sentry/vfs/fdtable.h"

/*
 * Sets each entry's `returned` to those of its `events` that are true, or to POLLNVAL; errors and
 * hang-ups are reported only if asked for. Gives how many have any, which is zero only at the
 * deadline, or -ERESTARTNOHAND. May block.
 */
int64_t poll_descriptors(const struct fdtable *table, struct linux_pollfd *entries, size_t count,
                         int64_t deadline);
