/*
 * The Sentry's jail, in the order that it is built. Failures are negative errnos, and name the
 * layer in `error` or `*step`.
 */
#pragma once

#include <sys/types.h>

#include "platform/base/text.h"

/*
 * As fork. The child is alone in new namespaces of every kind, and must pass `*parent` on to
 * sentry_jail_enter.
 */
pid_t sentry_jail_fork(int *parent, struct text *error);

/*
 * Sends a read-only procfs of the new pid namespace, unless the host refuses to mount one, and
 * closes `link`. No descriptor of the mount stays in the jail.
 */
void sentry_jail_send_processes(int link);

/* Leaves it as an unprivileged host user in an empty root, with no capabilities. */
int sentry_jail_enter(int parent, const char **step);

/* Installs the filter on every thread. */
int sentry_jail_seal(bool uses_ptrace, bool has_network, const char **step);
