#include "sentry/net/ping.h"

enum { REQUEST_FOUR = 8, REPLY_FOUR = 0, REQUEST_SIX = 128, REPLY_SIX = 129 };

struct echo_header {
    uint8_t type, code;
    uint16_t checksum, identifier, sequence;
};

struct ip_header {
    uint8_t version_and_length, traffic_class;
    uint16_t length, identifier, fragment;
    uint8_t hops, protocol;
    uint16_t checksum;
    uint8_t source[IPV4_BYTES], destination[IPV4_BYTES];
};

static bool is_in_range(const int32_t range[2], uint32_t group)
{
    return range[0] <= (int64_t)group && (int64_t)group <= range[1];
}

static bool may_ping(const struct network *network)
{
    const struct credentials *credentials = credentials_current();
    bool may = is_in_range(network->settings.ping_groups, credentials->group.effective);
    for (size_t index = 0; index < credentials->group_count; index++)
        may |= is_in_range(network->settings.ping_groups, credentials->groups[index]);
    return may;
}

int ping_create(struct network *network, int family, int type, struct socket **created)
{
    if (type == SOCK_DGRAM && !may_ping(network))
        return -EACCES;
    return ping_create_unchecked(network, family, type, created);
}

int ping_create_unchecked(struct network *network, int family, int type, struct socket **created)
{
    TRY(udp_create(network, family, created));
    (*created)->type = type;
    (*created)->protocol = family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
    return 0;
}

int ping_check_request(struct udp_socket *self, const struct datagram *request)
{
    bool four = self->inet.socket.family == AF_INET;
    struct echo_header header;
    TRY(option_read(datagram_bytes(request), SPAN_OF(header)));
    if (header.type != (four ? REQUEST_FOUR : REQUEST_SIX) || header.code ||
        four != ip_is_four(request->journey.to.address))
        return -EINVAL;
    self->raw_identifier = header.identifier;
    return 0;
}

/* In the order of the network, as are the words. */
static uint16_t checksum(struct bytes bytes, uint64_t sum)
{
    while (bytes.length) {
        uint16_t word = 0;
        bytes = bytes_after(bytes, span_copy(SPAN_OF(word), bytes));
        sum += word;
    }
    while (sum >> 16)
        sum = (sum & UINT16_MAX) + (sum >> 16);
    return (uint16_t)~sum;
}

static struct ip_header make_ip_header(const struct journey *journey, size_t length)
{
    struct ip_header header = {.version_and_length = 0x45,
                               .traffic_class = journey->traffic_class,
                               .length = htons((uint16_t)(sizeof(header) + length)),
                               .hops = journey->hops,
                               .protocol = IPPROTO_ICMP};
    span_copy(SPAN_OF(header.source), ip_bytes(&journey->from.address, AF_INET));
    span_copy(SPAN_OF(header.destination), ip_bytes(&journey->to.address, AF_INET));
    header.checksum = checksum(BYTES_OF(header), 0);
    return header;
}

/* IPv6's checksum also covers the addresses, the length and the protocol. */
static uint64_t pseudo_header_sum(const struct journey *journey, size_t length)
{
    return (uint64_t)(uint16_t)~checksum(BYTES_OF(journey->from.address), 0) +
           (uint16_t)~checksum(BYTES_OF(journey->to.address), 0) + htons((uint16_t)length) +
           htons(IPPROTO_ICMPV6);
}

struct datagram *ping_make_reply(const struct udp_socket *self, struct bytes echo,
                                 struct journey journey)
{
    bool four = self->inet.socket.family == AF_INET;
    bool raw = self->inet.socket.type == SOCK_RAW;
    struct ip_header outer = make_ip_header(&journey, echo.length);
    struct bytes prefix = raw && four ? BYTES_OF(outer) : (struct bytes){0};
    struct uio rest = uio_from_bytes(echo);
    struct echo_header header;
    struct datagram *reply = NULL;
    if (option_read(echo, SPAN_OF(header)) < 0 || datagram_create(prefix, &rest, &reply) < 0)
        return NULL;
    struct span body = span_after(span_make(reply->data, reply->length), prefix.length);
    header = (struct echo_header){four ? REPLY_FOUR : REPLY_SIX,
                                  .identifier =
                                      raw ? self->raw_identifier : htons(self->inet.local.port),
                                  .sequence = header.sequence};
    span_copy(body, BYTES_OF(header));
    header.checksum =
        checksum(span_bytes(body), four ? 0 : pseudo_header_sum(&journey, echo.length));
    span_copy(body, BYTES_OF(header));
    journey.from.port = 0;
    reply->journey = journey;
    return reply;
}
