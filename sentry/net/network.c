#include "sentry/net/network.h"

#include "platform/base/random.h"
#include "sentry/net/rights.h"
#include "sentry/net/settings.h"
#include "sentry/net/uplink.h"

struct network *network_create(void)
{
    struct network *network = NEW(struct network);
    if (!network)
        return NULL;
    if (interfaces_init(network) < 0) {
        heap_free(network);
        return NULL;
    }
    network->settings = default_network_settings;
    network->tcp.next_ephemeral = (uint32_t)random_u64();
    network->udp.next_ephemeral = (uint32_t)random_u64();
    network->ping.next_ephemeral = (uint32_t)random_u64();
    return network;
}

void network_destroy(struct network *network)
{
    rights_flush(network); /* what a failed load has dropped would pass for a way in */
    rights_collect(network);
    CHECK(list_is_empty(&network->sockets));
    uplink_end(network);
    heap_free(network->uplink);
    while (!list_is_empty(&network->spare_transits))
        heap_free(list_pop(&network->spare_transits)); /* each begins with its link */
    interfaces_free(network);
    heap_free(network->folders);
    heap_free(network);
}
