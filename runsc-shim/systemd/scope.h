/*
 * The systemd cgroup driver. systemd makes the container's cgroup, as a transient scope, and moves
 * the stand-in there. It is then used like any other, but systemd must be told of its limits.
 */
#pragma once

#include <sys/types.h>

#include "runsc-shim/cgroup.h"

/* `path` is SLICE:PREFIX:NAME, or empty to name the scope after the container. */
int scope_start(struct cgroup *cgroup, const char *path, const char *id, bool of_user, pid_t first);

/* Finds the folders of the scope that a process is in. */
int scope_locate(struct cgroup *cgroup, pid_t member);

/* Has systemd adopt the cgroup's limits, since it writes its own there whenever it reloads. */
int scope_keep_limits(const struct cgroup *cgroup);

/* Returns once the name can be used again. Leaves a scope that holds someone else's processes. */
int scope_stop(const struct cgroup *cgroup);
