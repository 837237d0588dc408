/* The addresses that the resolver has given for each name. A name rule covers only these. */
#pragma once

#include "gofer/net/policy/flow.h"
#include "gofer/net/policy/policy.h"
#include "platform/base/table.h"
#include "platform/base/text.h"

/* Past either, the pair that was resolved longest ago is forgotten. */
enum { RESOLVED_PAIRS_MAX = 65536, RESOLVED_NAMES_PER_ADDRESS_MAX = 256 };

/* Programs keep an address for longer than its record says. */
enum { RESOLVED_SECONDS_MIN = 3600 };

/* In place of the time, for a flow that was admitted earlier: nothing has expired for it. */
enum { RESOLVED_ALREADY_OPEN = 0 };

/* Zeroed is empty. */
struct resolved {
    struct table addresses;
    struct list pairs; /* the oldest first */
};

/* `seconds` is the record's time to live. */
void resolved_add(struct resolved *resolved, const struct host_name *name,
                  struct ip_address address, uint32_t seconds);
bool resolved_has(struct resolved *resolved, const struct host_name *name,
                  struct ip_address address);

/* For a checkpoint. Stored records hold these bytes, in which a pair expires by real time. */
enum { RESOLVED_BYTES_MAX = RESOLVED_PAIRS_MAX * (HOST_NAME_BYTES + 32) };
void resolved_encode(const struct resolved *resolved, struct text *encoded);
void resolved_decode(struct resolved *resolved, struct bytes encoded);

/*
 * Decides an outbound flow of which only the address is known, and gives the name that decided, if
 * any. `by_name` in the result means that the traffic must be checked for the name that it uses.
 * A name that has expired by `now`, which is loop_now's, allows nothing but still restricts.
 */
struct decision resolved_decide(struct resolved *resolved, const struct policy *policy,
                                const struct flow *flow, int64_t now, struct host_name *name);
