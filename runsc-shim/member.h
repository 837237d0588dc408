/*
 * A container in a sandbox that another one started (see pod.h). It has a stand-in, a file Gofer
 * and a cgroup of its own, but its Sentry serves others too, and so is never killed or frozen.
 */
#pragma once

#include "runsc-shim/pod.h"

/*
 * In the stand-in, with the caller's privileges. Has the peer's Sentry make room for the container,
 * whose stubs will be in its cgroup and have `oom_score`, and gives the link to it. `network` is
 * the Sentry's end of a link to a network Gofer, or -1.
 */
int member_join(const struct pod *pod, const struct container *container, int network,
                int oom_score);

/* Kills its processes. If the Sentry does not say that it has, kills the stand-in. */
int member_kill(const struct container *container);

/* Has the Sentry stop the tasks of one container, which may be its first, or let them go on. */
int member_pause(const struct container *container, bool stops);

/* The same where a cgroup does the freezing, so the Sentry's answer does not matter. */
void member_try_pause(const struct container *container, bool stops);
