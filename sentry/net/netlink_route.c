/* NETLINK_ROUTE: links, addresses and routes. */
#include "sentry/net/netlink.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>

/* The low bits of a message type say whether it adds, deletes, gets or sets. */
enum { VERB_MASK = 3, VERB_GET = 2 };

static bool asks_about(const struct exchange *exchange, int family)
{
    uint8_t asked = exchange->payload.data[0];
    return asked == family || (asked != AF_INET && asked != AF_INET6);
}

static void put_statistics(struct exchange *exchange, const struct network_link *interface)
{
    struct rtnl_link_stats64 wide = {
        .rx_packets = interface->received_packets,
        .tx_packets = interface->sent_packets,
        .rx_bytes = interface->received_bytes,
        .tx_bytes = interface->sent_bytes,
    };
    struct rtnl_link_stats narrow = {
        .rx_packets = (uint32_t)wide.rx_packets,
        .tx_packets = (uint32_t)wide.tx_packets,
        .rx_bytes = (uint32_t)wide.rx_bytes,
        .tx_bytes = (uint32_t)wide.tx_bytes,
    };
    reply_attribute(exchange, IFLA_STATS64, BYTES_OF(wide));
    reply_attribute(exchange, IFLA_STATS, BYTES_OF(narrow));
}

static void put_link(struct exchange *exchange, const struct network_link *interface)
{
    struct ifinfomsg link = {.ifi_type = interface->hardware_type,
                             .ifi_index = interface->index,
                             .ifi_flags = interface->flags};
    reply_begin(exchange, RTM_NEWLINK, BYTES_OF(link));
    reply_string(exchange, IFLA_IFNAME, interface->name);
    reply_number(exchange, IFLA_TXQLEN, interface->queue_length);
    reply_attribute(exchange, IFLA_OPERSTATE, BYTES_OF(interface->state));
    reply_attribute(exchange, IFLA_LINKMODE, BYTES_OF((uint8_t){IF_LINK_MODE_DEFAULT}));
    reply_attribute(exchange, IFLA_CARRIER,
                    BYTES_OF((uint8_t){(interface->flags & IFF_LOWER_UP) != 0}));
    reply_number(exchange, IFLA_MTU, interface->mtu);
    reply_number(exchange, IFLA_GROUP, 0);
    reply_string(exchange, IFLA_QDISC, "noqueue");
    reply_attribute(exchange, IFLA_ADDRESS, BYTES_OF(interface->hardware_address));
    static const uint8_t everyone[HARDWARE_ADDRESS_BYTES] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    reply_attribute(exchange, IFLA_BROADCAST,
                    interface->flags & IFF_BROADCAST ? BYTES_OF(everyone)
                                                     : BYTES_OF(interface->hardware_address));
    put_statistics(exchange, interface);
}

/* The one link that a request names, by index or by name. */
static int find_link(const struct exchange *exchange, struct ifinfomsg *asked,
                     const struct network_link **found)
{
    TRY(option_read(exchange->payload, SPAN_OF(*asked)));
    struct bytes name = request_attribute(exchange, sizeof(*asked), IFLA_IFNAME);
    if (asked->ifi_index <= 0 && !name.length)
        return -EINVAL;
    *found = asked->ifi_index > 0 ? interface_numbered(exchange->socket->network, asked->ifi_index)
                                  : interface_named(exchange->socket->network, name);
    return *found ? 0 : -ENODEV;
}

static int get_links(struct exchange *exchange)
{
    if (exchange->is_dump) {
        TOPOLOGY_FOR_EACH (link, link, links, exchange->socket->network)
            put_link(exchange, link);
        return 0;
    }
    const struct network_link *interface = NULL;
    struct ifinfomsg asked;
    TRY(find_link(exchange, &asked, &interface));
    put_link(exchange, interface);
    return 0;
}

static void put_specified(struct exchange *exchange, uint16_t type,
                          const struct ip_address *address)
{
    if (!ip_is_any(*address))
        reply_attribute(exchange, type, ip_bytes(address, ip_family(*address)));
}

static void put_address(struct exchange *exchange, const struct network_address *own)
{
    int family = ip_family(own->address);
    const struct network_link *interface =
        interface_numbered(exchange->socket->network, own->interface);
    struct ifaddrmsg fixed = {(uint8_t)family, own->prefix, own->flags, own->scope,
                              (uint32_t)own->interface};
    struct ifa_cacheinfo forever = {.ifa_prefered = UINT32_MAX, .ifa_valid = UINT32_MAX};
    if (!asks_about(exchange, family) || !interface)
        return;
    reply_begin(exchange, RTM_NEWADDR, BYTES_OF(fixed));
    put_specified(exchange, IFA_ADDRESS, &own->address);
    if (family == AF_INET) {
        put_specified(exchange, IFA_LOCAL, &own->address);
        put_specified(exchange, IFA_BROADCAST, &own->broadcast);
        reply_string(exchange, IFA_LABEL, interface->name);
    }
    reply_number(exchange, IFA_FLAGS, own->flags);
    reply_attribute(exchange, IFA_CACHEINFO, BYTES_OF(forever));
}

static void put_route(struct exchange *exchange, const struct network_route *route)
{
    int family = ip_family(route->destination);
    struct rtmsg fixed = {
        .rtm_family = (uint8_t)family,
        .rtm_dst_len = route->prefix,
        .rtm_table = route->table,
        .rtm_protocol = route->origin,
        .rtm_scope = route->scope,
        .rtm_type = route->type,
        .rtm_flags = exchange->is_dump || family == AF_INET6 ? 0 : RTM_F_CLONED,
    };
    reply_begin(exchange, RTM_NEWROUTE, BYTES_OF(fixed));
    reply_number(exchange, RTA_TABLE, route->table);
    if (route->prefix)
        reply_attribute(exchange, RTA_DST, ip_bytes(&route->destination, family));
    if (route->metric)
        reply_number(exchange, RTA_PRIORITY, route->metric);
    put_specified(exchange, RTA_PREFSRC, &route->source);
    put_specified(exchange, RTA_GATEWAY, &route->gateway);
    reply_number(exchange, RTA_OIF, (uint32_t)route->interface);
}

/* The widest in scope of the interface's addresses. */
static struct ip_address source_on(const struct network *network, int interface, int family)
{
    const struct network_address *best = NULL;
    TOPOLOGY_FOR_EACH (address, own, addresses, network) {
        if (own->interface == interface && ip_family(own->address) == family &&
            (!best || own->scope < best->scope))
            best = own;
    }
    return best ? best->address : ip_any(family);
}

static int look_up_route(struct exchange *exchange)
{
    const struct network *network = exchange->socket->network;
    int family = exchange->payload.data[0];
    if (family != AF_INET && family != AF_INET6)
        return -EOPNOTSUPP;
    struct ip_address to = ip_loopback(family);
    span_copy(span_after(SPAN_OF(to), family == AF_INET ? IPV4_OFFSET : 0),
              request_attribute(exchange, sizeof(struct rtmsg), RTA_DST));
    const struct network_route *found = route_to(network, to);
    if (!found || ip_family(to) != family)
        return -ENETUNREACH;
    struct network_route route = *found;
    route.destination = to;
    route.prefix = family == AF_INET ? 32 : 128;
    route.scope = RT_SCOPE_UNIVERSE;
    if (ip_is_any(route.source))
        route.source = source_on(network, route.interface, family);
    if (family == AF_INET) {
        route.table = RT_TABLE_MAIN;
        route.origin = RTPROT_UNSPEC;
    }
    put_route(exchange, &route);
    return 0;
}

static int get_routes(struct exchange *exchange)
{
    if (!exchange->is_dump)
        return look_up_route(exchange);
    TOPOLOGY_FOR_EACH (route, route, routes, exchange->socket->network) {
        if (asks_about(exchange, ip_family(route->destination)))
            put_route(exchange, route);
    }
    return 0;
}

/* All that can be asked for is what already is, as by `ip link set lo up`. */
static int change(struct exchange *exchange)
{
    uint16_t type = exchange->header.nlmsg_type;
    exchange->is_dump = false; /* the flags mean something else here */
    if (!caller_capable(CAP_NET_ADMIN))
        return -EPERM;
    if ((type != RTM_NEWLINK && type != RTM_SETLINK) ||
        exchange->payload.length > sizeof(struct ifinfomsg))
        return -EOPNOTSUPP;
    const struct network_link *interface = NULL;
    struct ifinfomsg asked;
    if (find_link(exchange, &asked, &interface) < 0)
        return -ENODEV;
    return (asked.ifi_flags ^ interface->flags) & asked.ifi_change ? -EOPNOTSUPP : 0;
}

int netlink_answer_route(struct exchange *exchange)
{
    uint16_t type = exchange->header.nlmsg_type;
    if (type > RTM_MAX)
        return -EOPNOTSUPP;
    if (!exchange->payload.length)
        return -EINVAL;
    if ((type & VERB_MASK) != VERB_GET)
        return change(exchange);
    if (type == RTM_GETLINK)
        return get_links(exchange);
    if (type == RTM_GETROUTE)
        return get_routes(exchange);
    if (!exchange->is_dump)
        return -EOPNOTSUPP;
    if (type == RTM_GETADDR) {
        TOPOLOGY_FOR_EACH (address, own, addresses, exchange->socket->network)
            put_address(exchange, own);
    }
    return 0; /* there are no neighbours, rules or queues to list */
}
