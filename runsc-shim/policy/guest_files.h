/* The file of certificates by which a guest comes to trust the sandbox's authority. */
#pragma once

#include "runsc-shim/container.h"

/* Appends the certificates that the container trusts, or else those in the file `roots`. */
void trust_gather(const struct config *config, const char *roots, struct text *trusted);

/*
 * Writes the certificates that the container trusts, and makes `config` show them to the guest.
 * It then borrows from the original. Gives a descriptor to append the sandbox's authority to.
 */
int trust_prepare(struct config *config, const struct container *container, const char *roots);

/* Does the same for a container that has been made, with the whole of the file's content. */
int trust_install(const struct container *container, const char *trusted);

/*
 * These two give a member of a sandbox the authority that `peer` trusts, if it has one: the first
 * as trust_prepare does, and the second as trust_install does.
 */
int trust_inherit(struct config *config, const struct container *member,
                  const struct container *peer);
int trust_pass_on(const struct container *peer, const struct container *member);

/* If the container has such a file, points the process's TLS libraries at it. */
void trust_set_environment(struct process_config *process, const struct container *container);

/* The host's own bundle of certificates. */
const char *trust_host_roots(void);
