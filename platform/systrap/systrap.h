/* The systrap platform: guest calls are trapped by SECCOMP_RET_TRAP. There is one per process. */
#pragma once

#include "platform/platform.h"

/*
 * Forks the zygote that every stub descends from. Call it inside the jail's namespaces, after
 * sched_init and before sched_start_workers and the Sentry's own filter. On failure `*step` says
 * what could not be done.
 */
int systrap_start(struct platform **platform, const char **step);
