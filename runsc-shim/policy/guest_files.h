/* What a policy takes from a container's files before it runs, and the one file that it adds. */
#pragma once

#include "runsc-shim/container.h"

/* The nameservers of its /etc/resolv.conf, with commas between. */
void resolvers_read(const struct config *config, struct text *resolvers);

/* Checks and copies such a list. */
int resolvers_parse(const char *list, struct text *resolvers);

/*
 * Writes the certificates that the container trusts, and makes `config` show them to the guest.
 * It then borrows from the original. Gives a descriptor to append the sandbox's authority to.
 */
int trust_prepare(struct config *config, const struct container *container, const char *roots);

/* If the container has such a file, points the process's TLS libraries at it. */
void trust_set_environment(struct process_config *process, const struct container *container);

/* The host's own bundle of certificates. */
const char *trust_host_roots(void);
