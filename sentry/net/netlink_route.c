/* NETLINK_ROUTE: links, addresses and routes. */
#include "sentry/net/interfaces.h"
#include "sentry/net/netlink.h"

#include <linux/if.h>
#include <linux/rtnetlink.h>

/* The low bits of a message type say whether it adds, deletes, gets or sets. */
enum { VERB_MASK = 3, VERB_GET = 2 };

struct route {
    struct ip_address destination;
    uint8_t prefix, type, scope;
};

static const struct route local_routes[] = {
    {IPV4_INITIALIZER(127, 0, 0, 0), 8, RTN_LOCAL, RT_SCOPE_HOST},
    {IPV4_INITIALIZER(127, 0, 0, 1), 32, RTN_LOCAL, RT_SCOPE_HOST},
    {IPV4_INITIALIZER(127, 255, 255, 255), 32, RTN_BROADCAST, RT_SCOPE_LINK},
    {IPV6_LOOPBACK_INITIALIZER, 128, RTN_LOCAL, RT_SCOPE_UNIVERSE},
};

static bool asks_about(const struct exchange *exchange, int family)
{
    uint8_t asked = exchange->payload.data[0];
    return asked == family || (asked != AF_INET && asked != AF_INET6);
}

static void put_statistics(struct exchange *exchange)
{
    const struct network *network = exchange->socket->network;
    struct rtnl_link_stats64 wide = {
        .rx_packets = network->loopback_packets,
        .tx_packets = network->loopback_packets,
        .rx_bytes = network->loopback_bytes,
        .tx_bytes = network->loopback_bytes,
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

static void put_link(struct exchange *exchange, const struct interface *interface)
{
    struct ifinfomsg link = {.ifi_type = interface->hardware_type,
                             .ifi_index = interface->index,
                             .ifi_flags = interface->flags};
    reply_begin(exchange, RTM_NEWLINK, BYTES_OF(link));
    reply_string(exchange, IFLA_IFNAME, interface->name);
    reply_number(exchange, IFLA_TXQLEN, interface->queue_length);
    reply_attribute(exchange, IFLA_OPERSTATE, BYTES_OF((uint8_t){IF_OPER_UNKNOWN}));
    reply_attribute(exchange, IFLA_LINKMODE, BYTES_OF((uint8_t){IF_LINK_MODE_DEFAULT}));
    reply_attribute(exchange, IFLA_CARRIER, BYTES_OF((uint8_t){true}));
    reply_number(exchange, IFLA_MTU, interface->mtu);
    reply_number(exchange, IFLA_GROUP, 0);
    reply_string(exchange, IFLA_QDISC, "noqueue");
    reply_attribute(exchange, IFLA_ADDRESS, BYTES_OF(interface->hardware_address));
    reply_attribute(exchange, IFLA_BROADCAST, BYTES_OF(interface->hardware_address));
    put_statistics(exchange);
}

/* The one link that a request names, by index or by name. */
static int find_link(const struct exchange *exchange, struct ifinfomsg *asked,
                     const struct interface **found)
{
    TRY(option_read(exchange->payload, SPAN_OF(*asked)));
    struct bytes name = request_attribute(exchange, sizeof(*asked), IFLA_IFNAME);
    if (asked->ifi_index <= 0 && !name.length)
        return -EINVAL;
    *found = asked->ifi_index > 0 ? interface_numbered(asked->ifi_index) : interface_named(name);
    return *found ? 0 : -ENODEV;
}

static int get_links(struct exchange *exchange)
{
    const struct interface *interface = &loopback_interface;
    struct ifinfomsg asked;
    if (!exchange->is_dump)
        TRY(find_link(exchange, &asked, &interface));
    put_link(exchange, interface);
    return 0;
}

static void put_address(struct exchange *exchange, int family, uint8_t prefix)
{
    struct ip_address address = ip_loopback(family);
    struct ifaddrmsg fixed = {(uint8_t)family, prefix, IFA_F_PERMANENT, RT_SCOPE_HOST,
                              LOOPBACK_INDEX};
    struct ifa_cacheinfo forever = {.ifa_prefered = UINT32_MAX, .ifa_valid = UINT32_MAX};
    if (!asks_about(exchange, family))
        return;
    reply_begin(exchange, RTM_NEWADDR, BYTES_OF(fixed));
    reply_attribute(exchange, IFA_ADDRESS, ip_bytes(&address, family));
    if (family == AF_INET) {
        reply_attribute(exchange, IFA_LOCAL, ip_bytes(&address, family));
        reply_string(exchange, IFA_LABEL, loopback_interface.name);
    }
    reply_number(exchange, IFA_FLAGS, IFA_F_PERMANENT);
    reply_attribute(exchange, IFA_CACHEINFO, BYTES_OF(forever));
}

static void put_route(struct exchange *exchange, const struct route *route, uint8_t table)
{
    int family = ip_family(route->destination);
    struct ip_address source = ip_loopback(family);
    struct rtmsg fixed = {
        .rtm_family = (uint8_t)family,
        .rtm_dst_len = route->prefix,
        .rtm_table = table,
        .rtm_protocol = table == RT_TABLE_LOCAL ? RTPROT_KERNEL : RTPROT_UNSPEC,
        .rtm_scope = route->scope,
        .rtm_type = route->type,
        .rtm_flags = table == RT_TABLE_LOCAL ? 0 : RTM_F_CLONED,
    };
    reply_begin(exchange, RTM_NEWROUTE, BYTES_OF(fixed));
    reply_number(exchange, RTA_TABLE, table);
    reply_attribute(exchange, RTA_DST, ip_bytes(&route->destination, family));
    if (family == AF_INET || !exchange->is_dump)
        reply_attribute(exchange, RTA_PREFSRC, ip_bytes(&source, family));
    reply_number(exchange, RTA_OIF, LOOPBACK_INDEX);
}

static int look_up_route(struct exchange *exchange)
{
    int family = exchange->payload.data[0];
    if (family != AF_INET && family != AF_INET6)
        return -EOPNOTSUPP;
    struct route route = {ip_loopback(family), family == AF_INET ? 32 : 128, RTN_LOCAL,
                          RT_SCOPE_UNIVERSE};
    span_copy(span_after(SPAN_OF(route.destination), family == AF_INET ? IPV4_OFFSET : 0),
              request_attribute(exchange, sizeof(struct rtmsg), RTA_DST));
    if (!ip_is_local(route.destination) || ip_family(route.destination) != family)
        return -ENETUNREACH;
    put_route(exchange, &route, family == AF_INET ? RT_TABLE_MAIN : RT_TABLE_LOCAL);
    return 0;
}

static int get_routes(struct exchange *exchange)
{
    if (!exchange->is_dump)
        return look_up_route(exchange);
    for (size_t index = 0; index < ARRAY_LENGTH(local_routes); index++) {
        if (asks_about(exchange, ip_family(local_routes[index].destination)))
            put_route(exchange, &local_routes[index], RT_TABLE_LOCAL);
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
    const struct interface *interface = NULL;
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
        put_address(exchange, AF_INET, 8);
        put_address(exchange, AF_INET6, 128);
    }
    return 0; /* there are no neighbours, rules or queues to list */
}
