#include "sentry/net/interfaces.h"

#include <net/if_arp.h>

#include "sentry/net/socket.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>

static const struct network_link loopback_link = {
    .index = LOOPBACK_INDEX,
    .name = "lo",
    .flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING | IFF_LOWER_UP,
    .mtu = LOOPBACK_MTU,
    .queue_length = 1000,
    .hardware_type = ARPHRD_LOOPBACK,
};

#define FOUR_ANY IPV4_INITIALIZER(0, 0, 0, 0)
#define FOUR_LOOPBACK IPV4_INITIALIZER(127, 0, 0, 1)

static const struct network_address loopback_addresses[] = {
    {FOUR_LOOPBACK, FOUR_ANY, LOOPBACK_INDEX, 8, IFA_F_PERMANENT, RT_SCOPE_HOST, 0},
    {IPV6_LOOPBACK_INITIALIZER, {{0}}, LOOPBACK_INDEX, 128, IFA_F_PERMANENT, RT_SCOPE_HOST, 0},
};

#define LOCAL_ROUTE .interface = LOOPBACK_INDEX, .table = RT_TABLE_LOCAL, .origin = RTPROT_KERNEL
#define LOCAL_FOUR .gateway = FOUR_ANY, .source = FOUR_LOOPBACK, LOCAL_ROUTE

static const struct network_route loopback_routes[] = {
    {IPV4_INITIALIZER(127, 0, 0, 0), LOCAL_FOUR, .prefix = 8, .type = RTN_LOCAL,
     .scope = RT_SCOPE_HOST},
    {FOUR_LOOPBACK, LOCAL_FOUR, .prefix = 32, .type = RTN_LOCAL, .scope = RT_SCOPE_HOST},
    {IPV4_INITIALIZER(127, 255, 255, 255), LOCAL_FOUR, .prefix = 32, .type = RTN_BROADCAST,
     .scope = RT_SCOPE_LINK},
    {IPV6_LOOPBACK_INITIALIZER, LOCAL_ROUTE, .prefix = 128, .type = RTN_LOCAL},
};

static void free_records(struct topology *topology)
{
    heap_free(topology->links);
    heap_free(topology->addresses);
    heap_free(topology->routes);
}

/* The Sentry's own loopback takes the place of the namespace's. */
static void read_records(struct topology *made, struct network_census census,
                         struct reader *records)
{
    made->links[made->link_count++] = loopback_link;
    for (; census.links > 0; census.links--) {
        struct network_link *link = &made->links[made->link_count];
        read_into(records, SPAN_OF(*link));
        link->name[sizeof(link->name) - 1] = '\0';
        made->link_count += link->index != LOOPBACK_INDEX;
    }
    for (; made->address_count < ARRAY_LENGTH(loopback_addresses); made->address_count++)
        made->addresses[made->address_count] = loopback_addresses[made->address_count];
    for (; census.addresses > 0; census.addresses--) {
        struct network_address *address = &made->addresses[made->address_count];
        read_into(records, SPAN_OF(*address));
        made->address_count += !ip_is_local(address->address);
    }
    for (; census.routes > 0; census.routes--) {
        struct network_route *route = &made->routes[made->route_count];
        read_into(records, SPAN_OF(*route));
        made->route_count += !ip_is_local(route->destination) &&
                             !ip_equal(route->destination, IPV4(127, 255, 255, 255));
    }
    for (size_t index = 0; index < ARRAY_LENGTH(loopback_routes); index++)
        made->routes[made->route_count++] = loopback_routes[index];
}

static int replace(struct topology *topology, struct bytes description)
{
    struct reader records = reader_make(description);
    struct network_census census;
    read_into(&records, SPAN_OF(census));
    struct topology made = {
        NEW_ARRAY(struct network_link, (size_t)census.links + 1),
        NEW_ARRAY(struct network_address, census.addresses + ARRAY_LENGTH(loopback_addresses)),
        NEW_ARRAY(struct network_route, census.routes + ARRAY_LENGTH(loopback_routes)),
        .changes = topology->changes};
    if (!made.links || !made.addresses || !made.routes) {
        free_records(&made);
        return -ENOMEM;
    }
    read_records(&made, census, &records);
    free_records(topology);
    *topology = made;
    return 0;
}

int interfaces_init(struct network *network)
{
    return replace(&network->topology, (struct bytes){0});
}

void interfaces_free(struct network *network)
{
    free_records(&network->topology);
}

/* After a failure, what was known stands. */
void interfaces_read_afresh(struct network *network)
{
    struct topology *topology = &network->topology;
    uint64_t changes = topology->changes;
    struct network_message request = {.type = NETWORK_DESCRIBE};
    SCOPED_TEXT(answer);
    if (network->uplink && uplink_call(network, request, (struct bytes){0}, NULL, &answer) == 0 &&
        !answer.failed && replace(topology, text_bytes(&answer)) == 0)
        topology->is_current = topology->changes == changes;
    struct network_link *loopback = &topology->links[0];
    loopback->received_packets = loopback->sent_packets = network->loopback_packets;
    loopback->received_bytes = loopback->sent_bytes = network->loopback_bytes;
}

void interfaces_update(struct network *network)
{
    if (!network->topology.is_current)
        interfaces_read_afresh(network);
}

void interfaces_note_change(struct network *network)
{
    network->topology.is_current = false;
    network->topology.changes++;
}

const struct network_link *interface_numbered(const struct network *network, int index)
{
    TOPOLOGY_FOR_EACH (link, link, links, network) {
        if (link->index == index)
            return link;
    }
    return NULL;
}

const struct network_link *interface_named(const struct network *network, struct bytes name)
{
    TOPOLOGY_FOR_EACH (link, link, links, network) {
        if (bytes_equal_string(bytes_up_to(name, bytes_find(name, 0)), link->name))
            return link;
    }
    return NULL;
}

int interface_holding(const struct network *network, struct ip_address address)
{
    if (ip_is_local(address))
        return LOOPBACK_INDEX;
    TOPOLOGY_FOR_EACH (address, own, addresses, network) {
        if (ip_equal(own->address, address))
            return own->interface;
    }
    return 0;
}

static bool leads_to(const struct network_route *route, struct ip_address address)
{
    struct ip_address mask = ip_mask(ip_family(address), route->prefix);
    for (size_t index = 0; index < sizeof(mask.bytes); index++)
        mask.bytes[index] &= address.bytes[index];
    return ip_family(route->destination) == ip_family(address) &&
           ip_equal(mask, route->destination);
}

const struct network_route *route_to(const struct network *network, struct ip_address address)
{
    const struct network_route *best = NULL;
    TOPOLOGY_FOR_EACH (route, route, routes, network) {
        if (leads_to(route, address) &&
            (!best || route->prefix > best->prefix ||
             (route->prefix == best->prefix && route->metric < best->metric)))
            best = route;
    }
    return best;
}
