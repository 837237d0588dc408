/*
 * The key of the authority under which hosts are intercepted. A guest remembers the certificate, so
 * a restored sandbox needs the same key. A checkpoint leaves it with the caller's own state on the
 * host, and the image has only its name.
 */
#pragma once

#include "gofer/net/policy/envelope.h"

/* Also the content of its file. */
struct authority_key {
    uint64_t name; /* random, and never zero */
    uint8_t secret[AUTHORITY_SECRET_BYTES];
};

/* Reads it from what authority_key_open gave, or for -1 makes a new one. */
int authority_key_load(struct authority_key *key, int fd);

int authority_key_keep(const struct authority_key *key);

/*
 * Gives a descriptor, so that the key is never in the memory from which a Sentry is forked. Gives
 * -1, and records nothing, if this host does not have it.
 */
int authority_key_open(uint64_t name);
