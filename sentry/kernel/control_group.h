/* What a container is told of its cgroup. The host enforces these; the Sentry only shows them. */
#pragma once

#include "platform/base/macros.h"

/* Zeroed has no limit. All ones in a limit is none too. */
struct control_group {
    uint64_t cpu_quota, cpu_period; /* in microseconds */
    uint64_t cpu_weight;
    uint64_t processors; /* how many its cpuset has */
    uint64_t memory, memory_and_swap;
    uint64_t memory_reservation;
    uint64_t host_kills; /* of processes, as by the OOM killer */
};

uint64_t control_group_period(const struct control_group *group);

/* How many processors are online: as many as the quota can keep busy, of those that there are. */
unsigned control_group_processors(const struct control_group *group);
