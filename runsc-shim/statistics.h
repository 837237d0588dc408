/* A container's use of the host, from its cgroup, in the form of runc's events. */
#pragma once

#include "runsc-shim/container.h"

/* A figure that the host lacks is zero. Records nothing. */
cJSON *statistics_gather(const struct container *container);

/* How many of its processes the host has killed for want of memory. */
uint64_t statistics_oom_kills(const struct cgroup *cgroup);
