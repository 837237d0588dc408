/* The addresses that the resolver has given for each name. A name rule covers only these. */
#pragma once

#include "gofer/net/policy/flow.h"
#include "gofer/net/policy/policy.h"
#include "platform/base/table.h"

/* Past either, the pair that was resolved longest ago is forgotten. */
enum { RESOLVED_PAIRS_MAX = 65536, RESOLVED_NAMES_PER_ADDRESS_MAX = 256 };

/* Zeroed is empty. */
struct resolved {
    struct table addresses;
    struct list pairs; /* the oldest first */
};

void resolved_add(struct resolved *resolved, const struct host_name *name,
                  struct ip_address address);
bool resolved_has(struct resolved *resolved, const struct host_name *name,
                  struct ip_address address);

/*
 * Decides an outbound flow of which only the address is known, and gives the name that decided, if
 * any. `by_name` in the result means that the traffic must be checked for the name that it uses.
 */
struct decision resolved_decide(struct resolved *resolved, const struct policy *policy,
                                const struct flow *flow, struct host_name *name);
