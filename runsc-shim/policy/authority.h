/*
 * What a restored sandbox needs of its policy, and no image may hold: the key of the authority
 * whose certificate the guest remembers, and the addresses that it was given for names. A
 * checkpoint leaves a record of both with the caller's own state on the host. The image has only
 * the record's name, and a record fits no other image.
 */
#pragma once

#include "gofer/net/policy/envelope.h"
#include "runsc-shim/config/config.h"
#include "runsc-shim/image/index.h"
#include "runsc-shim/paths.h"
#include "runsc-shim/policy/resolvers.h"

struct authority_grant {
    uint8_t secret[AUTHORITY_SECRET_BYTES];
    struct resolver_list resolvers; /* which gave the addresses */
};

/* Where the caller's records are. Empty if it has neither XDG_STATE_HOME nor HOME. */
struct path_text authority_folder(void);

/* Makes the folder, and fails if that guest could read or write in it. */
int authority_check_folder(const struct config *config);

/* Reads what authority_open gave, or for -1 makes a new key. `names` is as resolved_encode's. */
int authority_load(int fd, struct authority_grant *grant, struct text *names);

/*
 * Names the record in the index, whose parts have their checksums. Drops the least used ones. The
 * folder must have been checked.
 */
int authority_keep(struct image_index *index, const struct authority_grant *grant,
                   struct bytes names);

/*
 * Gives a descriptor, so that the key is never in the memory from which a Sentry is forked. Gives
 * -1, and records nothing, if this host has no record for the image.
 */
int authority_open(const struct image_index *index);

/* Removes the image's record, if it has one. */
void authority_drop(const struct image_index *index);
