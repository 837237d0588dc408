#include "gofer/net/policy/past_peers.h"

#include <limits.h>

#include "platform/base/heap.h"
#include "platform/base/table.h"

enum { PEER_BITS = 1 << 20 };

struct peer_bits {
    uint8_t ever[PEER_BITS / CHAR_BIT];
    uint8_t earlier[PEER_BITS / CHAR_BIT];
};

static size_t bit_of(const struct flow *flow)
{
    return table_hash(flow->local_port, BYTES_OF(flow->peer.address)) % PEER_BITS;
}

bool past_peers_add(struct past_peers *peers, const struct flow *flow)
{
    size_t bit = bit_of(flow);
    peers->bits = peers->bits ?: NEW_ARRAY(struct peer_bits, 1);
    if (peers->bits)
        peers->bits->ever[bit / CHAR_BIT] |= 1 << bit % CHAR_BIT;
    return peers->bits;
}

void past_peers_age(struct past_peers *peers)
{
    if (peers->bits)
        span_copy(SPAN_OF(peers->bits->earlier), BYTES_OF(peers->bits->ever));
}

bool past_peers_has_earlier(const struct past_peers *peers, const struct flow *flow)
{
    size_t bit = bit_of(flow);
    return peers->bits && peers->bits->earlier[bit / CHAR_BIT] >> bit % CHAR_BIT & 1;
}
