/*
 * The hosts that the guest has sent datagrams to, for each of its ports. One of those may go on
 * replying after the socket is closed, and must not then pass for a client. Nothing is forgotten,
 * however many there are: they are bits in a table, where a collision only costs a further check.
 */
#pragma once

#include "gofer/net/policy/flow.h"

/* Zeroed is empty. */
struct past_peers {
    struct peer_bits *bits;
};

/* Gives false without memory. */
bool past_peers_add(struct past_peers *peers, const struct flow *flow);

/* The policy has changed: those added so far are from an earlier one. */
void past_peers_age(struct past_peers *peers);
bool past_peers_has_earlier(const struct past_peers *peers, const struct flow *flow);
