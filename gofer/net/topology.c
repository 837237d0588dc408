/* The namespace's links, addresses and routes, read from rtnetlink into the wire's records. */
#include "gofer/net/broker.h"
#include "platform/base/codec.h"

#include <linux/rtnetlink.h>

enum { BATCH_BYTES = 32 * 1024, ATTRIBUTES = IFLA_STATS64 + 1 };

/* One of the kernel's messages. */
struct entry {
    union {
        struct ifinfomsg link;
        struct ifaddrmsg address;
        struct rtmsg route;
    };
    struct bytes attributes[ATTRIBUTES];
};

static struct ip_address address_of(const struct entry *entry, int family, int attribute)
{
    struct ip_address address = ip_any(family);
    span_copy(span_after(SPAN_OF(address), family == AF_INET ? IPV4_OFFSET : 0),
              entry->attributes[attribute]);
    return address;
}

/* Each of these gives whether it wrote a record. */
static bool put_link(struct writer *records, const struct entry *entry)
{
    struct rtnl_link_stats64 counts = {0};
    span_copy(SPAN_OF(counts), entry->attributes[IFLA_STATS64]);
    struct network_link link = {.received_packets = counts.rx_packets,
                                .sent_packets = counts.tx_packets,
                                .received_bytes = counts.rx_bytes,
                                .sent_bytes = counts.tx_bytes,
                                .index = entry->link.ifi_index,
                                .flags = entry->link.ifi_flags,
                                .hardware_type = entry->link.ifi_type};
    span_copy(SPAN_OF(link.mtu), entry->attributes[IFLA_MTU]);
    span_copy(SPAN_OF(link.queue_length), entry->attributes[IFLA_TXQLEN]);
    span_copy(SPAN_OF(link.hardware_address), entry->attributes[IFLA_ADDRESS]);
    span_copy(SPAN_OF(link.state), entry->attributes[IFLA_OPERSTATE]);
    span_copy_string(SPAN_OF(link.name), entry->attributes[IFLA_IFNAME]);
    write_bytes(records, BYTES_OF(link));
    return true;
}

static bool put_address(struct writer *records, const struct entry *entry)
{
    int family = entry->address.ifa_family;
    if (family != AF_INET && family != AF_INET6)
        return false;
    struct network_address address = {
        .address = address_of(entry, family,
                              entry->attributes[IFA_LOCAL].length ? IFA_LOCAL : IFA_ADDRESS),
        .broadcast = address_of(entry, family, IFA_BROADCAST),
        .interface = (int32_t)entry->address.ifa_index,
        .prefix = entry->address.ifa_prefixlen,
        .flags = entry->address.ifa_flags,
        .scope = entry->address.ifa_scope};
    write_bytes(records, BYTES_OF(address));
    return true;
}

static bool put_route(struct writer *records, const struct entry *entry)
{
    const struct rtmsg *fixed = &entry->route;
    int family = fixed->rtm_family;
    if ((family != AF_INET && family != AF_INET6) || fixed->rtm_flags & RTM_F_CLONED ||
        (fixed->rtm_table != RT_TABLE_MAIN && fixed->rtm_table != RT_TABLE_LOCAL))
        return false;
    struct network_route route = {.destination = address_of(entry, family, RTA_DST),
                                  .gateway = address_of(entry, family, RTA_GATEWAY),
                                  .source = address_of(entry, family, RTA_PREFSRC),
                                  .prefix = fixed->rtm_dst_len,
                                  .table = fixed->rtm_table,
                                  .origin = fixed->rtm_protocol,
                                  .scope = fixed->rtm_scope,
                                  .type = fixed->rtm_type};
    span_copy(SPAN_OF(route.interface), entry->attributes[RTA_OIF]);
    span_copy(SPAN_OF(route.metric), entry->attributes[RTA_PRIORITY]);
    write_bytes(records, BYTES_OF(route));
    return true;
}

static const struct dump {
    uint16_t type;
    size_t fixed_length;
    int most;
    bool (*put)(struct writer *records, const struct entry *entry);
} dumps[] = {
    {RTM_GETLINK, sizeof(struct ifinfomsg), NETWORK_LINKS_MAX, put_link},
    {RTM_GETADDR, sizeof(struct ifaddrmsg), NETWORK_ADDRESSES_MAX, put_address},
    {RTM_GETROUTE, sizeof(struct rtmsg), NETWORK_ROUTES_MAX, put_route},
};

/* What follows a header of `header_length` bytes in something of `length`. */
static struct bytes read_body(struct reader *reader, size_t length, size_t header_length)
{
    struct bytes body = read_bytes(reader, length - header_length);
    read_bytes(reader, MIN(NLMSG_ALIGN(length) - length, reader->rest.length));
    return body;
}

static struct entry parse_entry(struct bytes body, size_t fixed_length)
{
    struct entry entry = {0};
    struct reader reader = reader_make(body);
    read_into(&reader, span_up_to(SPAN_OF(entry.link), fixed_length));
    while (!reader.failed && reader.rest.length) {
        struct rtattr header;
        read_into(&reader, SPAN_OF(header));
        struct bytes value = read_body(&reader, header.rta_len, sizeof(header));
        if (header.rta_type < ATTRIBUTES)
            entry.attributes[header.rta_type] = value;
    }
    return entry;
}

/* Gives how many records it wrote. */
static int read_dump(int fd, const struct dump *dump, struct writer *records)
{
    static uint8_t batch[BATCH_BYTES];
    struct {
        struct nlmsghdr header;
        struct ifinfomsg nothing;
    } question = {{NLMSG_LENGTH(dump->fixed_length), dump->type, NLM_F_REQUEST | NLM_F_DUMP, 0, 0},
                  {0}};
    TRY(host_write(fd, bytes_make(&question, question.header.nlmsg_len), HOST_OWN_POSITION, 0));
    for (int count = 0;;) {
        size_t length = (size_t)TRY(host_read(fd, SPAN_OF(batch), HOST_OWN_POSITION, 0));
        for (struct reader reader = reader_make(bytes_make(batch, length)); reader.rest.length;) {
            struct nlmsghdr header;
            read_into(&reader, SPAN_OF(header));
            struct bytes body = read_body(&reader, header.nlmsg_len, sizeof(header));
            if (reader.failed || header.nlmsg_type == NLMSG_ERROR)
                return -EIO;
            if (header.nlmsg_type == NLMSG_DONE)
                return count;
            struct entry entry = parse_entry(body, dump->fixed_length);
            count += count < dump->most && dump->put(records, &entry);
        }
    }
}

int topology_describe(struct broker *broker, struct request *request)
{
    static uint8_t storage[NETWORK_PAYLOAD_MAX];
    struct writer records = writer_make(SPAN_OF(storage));
    struct network_census census = {0};
    struct span front = write_reserve(&records, sizeof(census));
    census.links = (uint32_t)TRY(read_dump(broker->routing, &dumps[0], &records));
    census.addresses = (uint32_t)TRY(read_dump(broker->routing, &dumps[1], &records));
    census.routes = (uint32_t)TRY(read_dump(broker->routing, &dumps[2], &records));
    span_copy(front, BYTES_OF(census));
    request->reply_payload = writer_bytes(&records);
    broker->described = true;
    return 0;
}

static void note_change(struct source *source, uint32_t events)
{
    (void)events;
    struct broker *broker = CONTAINER_OF(source, struct broker, changes);
    uint8_t unread;
    host_read(source->fd, SPAN_OF(unread), HOST_OWN_POSITION, 0);
    if (broker->described)
        link_send(broker, &(struct network_message){.type = NETWORK_CHANGED}, (struct bytes){0},
                  -1);
    broker->described = false;
}

static int open_routing(uint32_t groups)
{
    int fd = TRY(NETWORK_CALL(SYS_socket, AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
                              NETLINK_ROUTE));
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = groups};
    return NETWORK_CALL(SYS_bind, fd, &address, sizeof(address)) ?: fd;
}

int topology_start(struct broker *broker)
{
    broker->routing = TRY(open_routing(0));
    broker->changes.ready = note_change;
    broker->changes.fd = TRY(open_routing(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                          RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE));
    return loop_watch(&broker->loop, &broker->changes, EPOLLIN);
}
