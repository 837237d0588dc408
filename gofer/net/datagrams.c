/*
 * UDP and ping. The Sentry never holds these sockets, since one can send anywhere whether it is
 * connected or not. Each datagram passes through here, in either direction.
 */
#include <time.h>

#include <linux/errqueue.h>

#include "gofer/net/broker.h"
#include "platform/base/codec.h"

enum { CONTROL_BYTES = 512, ERRORS_AT_ONCE = 16 };

struct arrival {
    struct network_message message;
    struct bytes data;
};

static void read_error(struct network_message *message, struct bytes data)
{
    struct sock_extended_err error = {0};
    struct host_address sender = {0};
    span_copy(span_make(&sender, sizeof(sender.in6)),
              bytes_after(data, span_copy(SPAN_OF(error), data)));
    message->error = error.ee_errno;
    message->number = NETWORK_CAUSE(error.ee_origin, error.ee_type, error.ee_code);
    message->local = (struct network_endpoint){host_address_endpoint(&sender).address, 0};
}

static void read_control(struct network_message *message, int level, int type, struct bytes data)
{
    struct in_pktinfo four = {0};
    struct in6_pktinfo six = {0};
    uint8_t small = data.length ? data.data[0] : 0;
    if (type == (level == SOL_IP ? IP_RECVERR : IPV6_RECVERR)) {
        read_error(message, data);
    } else if (type == (level == SOL_IP ? IP_TTL : IPV6_HOPLIMIT)) {
        message->hops = small;
    } else if (type == (level == SOL_IP ? IP_TOS : IPV6_TCLASS)) {
        message->traffic_class = small;
    } else if (message->type != NETWORK_RECEIVED) {
        return;
    } else if (level == SOL_IP && type == IP_PKTINFO) {
        span_copy(SPAN_OF(four), data);
        message->local.address = ip_from_four(BYTES_OF(four.ipi_addr).data);
        message->interface = (uint32_t)four.ipi_ifindex;
    } else if (level == SOL_IPV6 && type == IPV6_PKTINFO) {
        span_copy(SPAN_OF(six), data);
        span_copy(SPAN_OF(message->local.address), BYTES_OF(six.ipi6_addr));
        message->interface = six.ipi6_ifindex;
    }
}

static int receive(struct held *held, int flags, struct arrival *arrival)
{
    static uint8_t data[NETWORK_PAYLOAD_MAX];
    _Alignas(struct cmsghdr) uint8_t control[CONTROL_BYTES] = {0};
    struct host_address peer = {0};
    struct iovec part = {data, sizeof(data)};
    struct msghdr header = {&peer.any, sizeof(peer.in6), &part, 1, control, sizeof(control), 0};
    int length = TRY(NETWORK_CALL(SYS_recvmsg, held->source.fd, &header, flags));
    *arrival = (struct arrival){{.type = flags & MSG_ERRQUEUE ? NETWORK_FAILED : NETWORK_RECEIVED,
                                 .socket = held->link.key,
                                 .local.port = held->port,
                                 .peer = network_endpoint_of(host_address_endpoint(&peer))},
                                bytes_make(data, (size_t)length)};
    for (struct cmsghdr *each = CMSG_FIRSTHDR(&header); each; each = CMSG_NXTHDR(&header, each))
        read_control(&arrival->message, each->cmsg_level, each->cmsg_type,
                     bytes_make(CMSG_DATA(each), each->cmsg_len - CMSG_LEN(0)));
    return 0;
}

/* Gives whether there were any. The host's own were given as the result of the send. */
static bool relay_errors(struct held *held)
{
    struct arrival arrival;
    size_t count = 0;
    for (; count < ERRORS_AT_ONCE && receive(held, MSG_ERRQUEUE, &arrival) == 0; count++) {
        if ((uint8_t)arrival.message.number != SO_EE_ORIGIN_LOCAL)
            link_offer(held->broker, &arrival.message, arrival.data);
    }
    return count;
}

static void relay_in(struct source *source, uint32_t events)
{
    struct held *held = CONTAINER_OF(source, struct held, source);
    struct arrival arrival;
    if (events & EPOLLERR)
        relay_errors(held);
    if (receive(held, 0, &arrival) < 0)
        return;
    struct flow flow = held->flow;
    flow.peer = endpoint_of_network(arrival.message.peer);
    /* A ping socket gets only replies, and a conversation begun by one would let requests out. */
    if (held->protocol == IPPROTO_ICMP ||
        conversation_pass(held, &flow, arrival.data.length) == PASSAGE_DIRECT)
        link_offer(held->broker, &arrival.message, arrival.data);
}

int datagrams_start(struct held *held)
{
    static const int four[] = {IP_RECVERR, IP_PKTINFO, IP_RECVTTL, IP_RECVTOS};
    static const int six[] = {IPV6_RECVERR, IPV6_RECVPKTINFO, IPV6_RECVHOPLIMIT, IPV6_RECVTCLASS};
    int fd = held->source.fd;
    for (size_t index = 0; index < ARRAY_LENGTH(four); index++) {
        host_socket_set(fd, SOL_IP, four[index], true);
        if (held->family == AF_INET6)
            host_socket_set(fd, SOL_IPV6, six[index], true);
    }
    held->flow.protocol = held->protocol;
    held->flow.inbound = true;
    held->flow.local_port = held->port;
    held->source.ready = relay_in;
    return loop_watch(&held->broker->loop, &held->source, EPOLLIN);
}

void datagrams_answer(struct guard_owner *owner, uint64_t token, struct endpoint server,
                      struct bytes reply)
{
    struct broker *broker = CONTAINER_OF(owner, struct broker, owner);
    struct held *held = held_find(broker, token);
    if (!held || reply.length > NETWORK_PAYLOAD_MAX)
        return;
    link_offer(broker,
               &(struct network_message){.type = NETWORK_RECEIVED,
                                         .socket = token,
                                         .local = {ip_any(ip_family(server.address)), held->port},
                                         .peer = network_endpoint_of(server)},
               reply);
}

/* Connecting a UDP socket sends nothing. */
int datagrams_route(struct request *request)
{
    const struct network_message *message = &request->message;
    struct host_address address;
    TRY(host_address_make(message->family, endpoint_of_network(message->peer), message->interface,
                          &address));
    int fd = TRY(host_socket_open(message->family, IPPROTO_UDP));
    int result = host_socket_configure(fd, request->payload)
                     ?: NETWORK_CALL(SYS_connect, fd, &address.any, address.length);
    request->reply.local.address = host_socket_name(fd).address;
    host_close(fd);
    return result;
}

static void put_control(struct writer *control, int level, int type, struct bytes data)
{
    struct cmsghdr header = {
        .cmsg_len = CMSG_LEN(data.length), .cmsg_level = level, .cmsg_type = type};
    write_bytes(control, BYTES_OF(header));
    write_bytes(control, data);
    write_padding(control, sizeof(size_t));
}

static void put_journey(struct writer *control, const struct network_message *message)
{
    bool is_four = ip_is_four(message->peer.address);
    int level = is_four ? SOL_IP : SOL_IPV6;
    int hops = (uint8_t)message->hops;
    int traffic_class = (uint8_t)message->traffic_class;
    struct in_pktinfo four = {.ipi_ifindex = (int)message->interface};
    struct in6_pktinfo six = {.ipi6_ifindex = message->interface};
    span_copy(SPAN_OF(four.ipi_spec_dst), ip_bytes(&message->local.address, AF_INET));
    span_copy(SPAN_OF(six.ipi6_addr), BYTES_OF(message->local.address));
    if (!ip_is_any(message->local.address) || message->interface)
        put_control(control, level, is_four ? IP_PKTINFO : IPV6_PKTINFO,
                    is_four ? BYTES_OF(four) : BYTES_OF(six));
    if (hops)
        put_control(control, level, is_four ? IP_TTL : IPV6_HOPLIMIT, BYTES_OF(hops));
    if (traffic_class)
        put_control(control, level, is_four ? IP_TOS : IPV6_TCLASS, BYTES_OF(traffic_class));
}

static int transmit(struct held *held, const struct flow *flow, const struct request *request)
{
    struct host_address address;
    TRY(host_address_make(held->family, flow->peer, request->message.interface, &address));
    _Alignas(struct cmsghdr) uint8_t storage[CONTROL_BYTES];
    struct writer control = writer_make(SPAN_OF(storage));
    put_journey(&control, &request->message);
    struct iovec part = {(void *)request->payload.data, request->payload.length};
    struct msghdr header = {&address.any, address.length, &part, 1, storage, control.used, 0};
    int fd = held->source.fd;
    int result = NETWORK_CALL(SYS_sendmsg, fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    /* The error may be an earlier datagram's. */
    if (result < 0 && relay_errors(held))
        result = NETWORK_CALL(SYS_sendmsg, fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (request->message.tag)
        relay_errors(held); /* a refusal from this machine is in before a send returns */
    return result == -EAGAIN || result == -ENOBUFS ? 0 : MIN(result, 0);
}

static int relay_out(struct held *held, const struct request *request)
{
    struct flow flow;
    TRY(flow_of_request(request, held->protocol, &flow));
    flow.local_port = held->port;
    enum passage passage = conversation_pass(held, &flow, request->payload.length);
    if (passage == PASSAGE_DIRECT)
        return transmit(held, &flow, request);
    if (passage != PASSAGE_RESOLVER)
        return flow_denial(&flow);
    guard_query(held->broker->guard, &flow, held->link.key, request->payload);
    return 0;
}

int datagrams_send(struct held *held, const struct request *request)
{
    int result = relay_out(held, request);
    if (result < 0 && !request->message.tag)
        link_offer(held->broker,
                   &(struct network_message){.type = NETWORK_FAILED,
                                             .socket = held->link.key,
                                             .error = (uint32_t)-result,
                                             .peer = request->message.peer},
                   (struct bytes){0});
    return result == -EPROTO ? -EINVAL : result;
}

/* Joining tells the network the group's address, so it counts as sending to the group. */
int datagrams_join(struct held *held, const struct request *request)
{
    const struct network_message *message = &request->message;
    struct flow flow;
    TRY(flow_of_request(request, held->protocol, &flow));
    flow.local_port = held->port;
    if (message->number && conversation_pass(held, &flow, 0) != PASSAGE_DIRECT)
        return -EACCES;
    struct ip_mreqn four = {.imr_ifindex = (int)message->interface};
    struct ipv6_mreq six = {.ipv6mr_interface = message->interface};
    span_copy(SPAN_OF(four.imr_multiaddr), ip_bytes(&flow.peer.address, AF_INET));
    span_copy(SPAN_OF(four.imr_address), ip_bytes(&message->local.address, AF_INET));
    span_copy(SPAN_OF(six.ipv6mr_multiaddr), BYTES_OF(flow.peer.address));
    if (ip_is_four(flow.peer.address))
        return NETWORK_CALL(SYS_setsockopt, held->source.fd, SOL_IP,
                            message->number ? IP_ADD_MEMBERSHIP : IP_DROP_MEMBERSHIP, &four,
                            sizeof(four));
    return NETWORK_CALL(SYS_setsockopt, held->source.fd, SOL_IPV6,
                        message->number ? IPV6_ADD_MEMBERSHIP : IPV6_DROP_MEMBERSHIP, &six,
                        sizeof(six));
}
