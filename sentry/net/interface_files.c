/* What /proc/net and /sys/class/net show of interfaces and routes. */
#include <inttypes.h>
#include <net/route.h>

#include "sentry/kernel/kernel.h"
#include "sentry/net/files.h"
#include "sentry/net/network.h"

#include <linux/rtnetlink.h>

/* One more for loopback, and one that ends the table. */
struct interface_folders {
    struct synthetic_entry entries[NETWORK_LINKS_MAX + 2];
    char names[NETWORK_LINKS_MAX + 1][NETWORK_NAME_BYTES];
};

int show_devices(struct synthetic_node *node, struct text *text)
{
    interfaces_read_afresh(node->kernel->network);
    text_printf(text,
                "Inter-|   Receive                                                |  Transmit\n"
                " face |bytes    packets errs drop fifo frame compressed multicast|"
                "bytes    packets errs drop fifo colls carrier compressed\n");
    TOPOLOGY_FOR_EACH (link, link, links, node->kernel->network)
        text_printf(text,
                    "%6s: %7" PRIu64 " %7" PRIu64
                    "    0    0    0     0          0         0 %8" PRIu64 " %7" PRIu64
                    "    0    0    0     0       0          0\n",
                    link->name, link->received_bytes, link->received_packets, link->sent_bytes,
                    link->sent_packets);
    return 0;
}

static const char *name_of(const struct network *network, int index)
{
    const struct network_link *link = interface_numbered(network, index);
    return link ? link->name : "*";
}

static void put_six(struct text *text, struct ip_address address)
{
    for (size_t index = 0; index < sizeof(address.bytes); index++)
        text_printf(text, "%02x", address.bytes[index]);
}

int show_addresses_six(struct synthetic_node *node, struct text *text)
{
    struct network *network = node->kernel->network;
    interfaces_update(network);
    TOPOLOGY_FOR_EACH (address, own, addresses, network) {
        if (ip_is_four(own->address))
            continue;
        int scope = own->scope == RT_SCOPE_HOST ? 0x10 : own->scope == RT_SCOPE_LINK ? 0x20 : 0;
        put_six(text, own->address);
        text_printf(text, " %02x %02x %02x %02x %8s\n", own->interface, own->prefix, scope,
                    own->flags, name_of(network, own->interface));
    }
    return 0;
}

static uint32_t route_flags(const struct network_route *route)
{
    return RTF_UP | (ip_is_any(route->gateway) ? 0 : RTF_GATEWAY);
}

static uint32_t word_of(struct ip_address address)
{
    struct reader reader = reader_make(ip_bytes(&address, AF_INET));
    return read_u32(&reader);
}

int show_routes_four(struct synthetic_node *node, struct text *text)
{
    struct network *network = node->kernel->network;
    interfaces_update(network);
    text_printf(
        text,
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n");
    TOPOLOGY_FOR_EACH (route, route, routes, network) {
        if (ip_is_four(route->destination) && route->table == RT_TABLE_MAIN)
            text_printf(text, "%s\t%08X\t%08X\t%04X\t0\t0\t%u\t%08X\t0\t0\t0\n",
                        name_of(network, route->interface), word_of(route->destination),
                        word_of(route->gateway),
                        route_flags(route) | (route->prefix == 32 ? RTF_HOST : 0), route->metric,
                        word_of(ip_mask(AF_INET, route->prefix)));
    }
    return 0;
}

int show_routes_six(struct synthetic_node *node, struct text *text)
{
    struct network *network = node->kernel->network;
    interfaces_update(network);
    TOPOLOGY_FOR_EACH (route, route, routes, network) {
        if (ip_is_four(route->destination))
            continue;
        put_six(text, route->destination);
        text_printf(text, " %02x %032x 00 ", route->prefix, 0);
        put_six(text, route->gateway);
        text_printf(text, " %08x 00000002 00000000 %08x %8s\n", route->metric,
                    route_flags(route) | (route->type == RTN_LOCAL ? RTF_LOCAL | RTF_NONEXTHOP : 0),
                    name_of(network, route->interface));
    }
    return 0;
}

enum fact {
    ADDRESS,
    BROADCAST,
    CARRIER,
    FLAGS,
    INDEX,
    MTU,
    STATE,
    TYPE,
    RECEIVED_BYTES,
    RECEIVED_PACKETS,
    SENT_BYTES,
    SENT_PACKETS
};

static void put_fact(struct text *text, const struct network_link *link, enum fact fact)
{
    static const char *const states[] = {"unknown", "notpresent", "down", "lowerlayerdown",
                                         "testing", "dormant",    "up"};
    enum { FLAG_BROADCAST = 2, FLAG_RUNNING = 0x40 };
    const uint64_t numbers[] = {[CARRIER] = (link->flags & FLAG_RUNNING) != 0,
                                [INDEX] = (uint64_t)link->index,
                                [MTU] = link->mtu,
                                [TYPE] = link->hardware_type,
                                [RECEIVED_BYTES] = link->received_bytes,
                                [RECEIVED_PACKETS] = link->received_packets,
                                [SENT_BYTES] = link->sent_bytes,
                                [SENT_PACKETS] = link->sent_packets};
    if (fact == ADDRESS || fact == BROADCAST) {
        bool everyone = fact == BROADCAST && link->flags & FLAG_BROADCAST;
        for (size_t index = 0; index < HARDWARE_ADDRESS_BYTES; index++)
            text_printf(text, "%s%02x", index ? ":" : "",
                        everyone ? UINT8_MAX : link->hardware_address[index]);
    } else if (fact == FLAGS) {
        text_printf(text, "%#x", link->flags & UINT16_MAX & ~FLAG_RUNNING);
    } else if (fact == STATE) {
        text_printf(text, "%s", states[link->state < ARRAY_LENGTH(states) ? link->state : 0]);
    } else {
        text_printf(text, "%" PRIu64, numbers[fact]);
    }
    text_printf(text, "\n");
}

static int show_fact(struct synthetic_node *node, struct text *text)
{
    struct network *network = node->kernel->network;
    enum fact fact = (enum fact)node->entry->argument;
    const struct synthetic_node *folder =
        fact >= RECEIVED_BYTES ? node->parent->parent : node->parent;
    interfaces_read_afresh(network);
    const char *name = folder->entry->name;
    const struct network_link *link = name ? interface_named(network, bytes_of_string(name)) : NULL;
    if (!link)
        return -ENODEV;
    put_fact(text, link, fact);
    return 0;
}

static const struct synthetic_entry statistics_entries[] = {
    SYNTHETIC_VARIANT("rx_bytes", show_fact, RECEIVED_BYTES),
    SYNTHETIC_NUMBER("rx_dropped", 0),
    SYNTHETIC_NUMBER("rx_errors", 0),
    SYNTHETIC_VARIANT("rx_packets", show_fact, RECEIVED_PACKETS),
    SYNTHETIC_VARIANT("tx_bytes", show_fact, SENT_BYTES),
    SYNTHETIC_NUMBER("tx_dropped", 0),
    SYNTHETIC_NUMBER("tx_errors", 0),
    SYNTHETIC_VARIANT("tx_packets", show_fact, SENT_PACKETS),
    {0},
};

static const struct synthetic_entry interface_entries[] = {
    SYNTHETIC_NUMBER("addr_len", HARDWARE_ADDRESS_BYTES),
    SYNTHETIC_VARIANT("address", show_fact, ADDRESS),
    SYNTHETIC_VARIANT("broadcast", show_fact, BROADCAST),
    SYNTHETIC_VARIANT("carrier", show_fact, CARRIER),
    SYNTHETIC_VARIANT("flags", show_fact, FLAGS),
    SYNTHETIC_VARIANT("ifindex", show_fact, INDEX),
    SYNTHETIC_VARIANT("iflink", show_fact, INDEX),
    SYNTHETIC_VARIANT("mtu", show_fact, MTU),
    SYNTHETIC_VARIANT("operstate", show_fact, STATE),
    SYNTHETIC_DIRECTORY("statistics", statistics_entries),
    SYNTHETIC_VARIANT("type", show_fact, TYPE),
    {0},
};

/* A node may outlive its interface, so an entry stays a folder even when its name is taken away. */
static const struct synthetic_entry *list_interfaces(const struct synthetic_node *node)
{
    struct network *network = node->kernel->network;
    interfaces_update(network);
    if (!network->folders)
        network->folders = NEW(struct interface_folders);
    struct interface_folders *folders = network->folders;
    if (!folders)
        return NULL;
    size_t count = MIN(network->topology.link_count, ARRAY_LENGTH(folders->names));
    for (size_t index = 0; index < ARRAY_LENGTH(folders->names); index++) {
        if (index < count)
            span_copy(SPAN_OF(folders->names[index]),
                      BYTES_OF(network->topology.links[index].name));
        folders->entries[index] = (struct synthetic_entry)SYNTHETIC_DIRECTORY(
            index < count ? folders->names[index] : NULL, interface_entries);
    }
    return folders->entries;
}

const struct synthetic_entry network_interface_folder = {
    .name = "net", .mode = S_IFDIR | 0555, .find_children = list_interfaces};
