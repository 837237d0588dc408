#include "sentry/net/udp.h"

#include <linux/sockios.h>
#include <netinet/icmp6.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>

static void put_arrival_four(struct socket *socket, const struct journey *journey,
                             struct message *message)
{
    const struct ip_address *to = &journey->to.address;
    if (OPTION_OF(socket, IP_PKTINFO)) {
        struct linux_in_pktinfo info = {.interface = journey->interface ?: LOOPBACK_INDEX};
        span_copy(
            SPAN_OF(info.local),
            ip_bytes(interface_holding(socket->network, *to) ? to : &IPV4(127, 0, 0, 1), AF_INET));
        span_copy(SPAN_OF(info.destination), ip_bytes(to, AF_INET));
        control_put(message, SOL_IP, IP_PKTINFO, BYTES_OF(info));
    }
    if (OPTION_OF(socket, IP_RECVTTL))
        control_put_int(message, SOL_IP, IP_TTL, journey->hops);
    if (OPTION_OF(socket, IP_RECVTOS))
        control_put(message, SOL_IP, IP_TOS, BYTES_OF(journey->traffic_class));
    if (OPTION_OF(socket, IP_RECVORIGDSTADDR)) {
        struct socket_address address = inet_format_address(AF_INET, journey->to);
        control_put(message, SOL_IP, IP_ORIGDSTADDR, BYTES_OF(address.in));
    }
}

static void put_arrival_six(struct socket *socket, const struct journey *journey,
                            struct message *message)
{
    if (OPTION_OF(socket, IPV6_RECVHOPLIMIT))
        control_put_int(message, SOL_IPV6, IPV6_HOPLIMIT, journey->hops);
    if (OPTION_OF(socket, IPV6_RECVTCLASS))
        control_put_int(message, SOL_IPV6, IPV6_TCLASS, journey->traffic_class);
    if (OPTION_OF(socket, IPV6_RECVORIGDSTADDR)) {
        struct socket_address address = inet_format_address(AF_INET6, journey->to);
        control_put(message, SOL_IPV6, IPV6_ORIGDSTADDR, BYTES_OF(address.in6));
    }
}

static void put_arrival(struct socket *socket, const struct journey *journey,
                        struct message *message)
{
    if (OPTION_OF(socket, SO_RXQ_OVFL) && udp_of(socket)->drops)
        control_put_int(message, SOL_SOCKET, SO_RXQ_OVFL, (int32_t)udp_of(socket)->drops);
    if (OPTION_OF(socket, IPV6_RECVPKTINFO)) {
        struct linux_in6_pktinfo info = {.interface = journey->interface ?: LOOPBACK_INDEX};
        span_copy(SPAN_OF(info.address), BYTES_OF(journey->to.address));
        control_put(message, SOL_IPV6, IPV6_PKTINFO, BYTES_OF(info));
    }
    if (ip_is_four(journey->to.address))
        put_arrival_four(socket, journey, message);
    else
        put_arrival_six(socket, journey, message);
}

static void put_refusal(struct socket *socket, const struct journey *journey,
                        struct message *message)
{
    struct linux_extended_error error = {
        (uint32_t)journey->error, .origin = (uint8_t)journey->cause,
        .type = (uint8_t)(journey->cause >> 8), .code = (uint8_t)(journey->cause >> 16)};
    struct socket_address offender =
        inet_format_address(socket->family, (struct endpoint){journey->from.address, 0});
    uint8_t data[sizeof(error) + sizeof(offender.in6)];
    struct writer writer = writer_make(SPAN_OF(data));
    write_bytes(&writer, BYTES_OF(error));
    write_bytes(&writer, bytes_make(offender.storage, offender.length));
    if (socket->family == AF_INET)
        control_put(message, SOL_IP, IP_RECVERR, writer_bytes(&writer));
    else
        control_put(message, SOL_IPV6, IPV6_RECVERR, writer_bytes(&writer));
}

static int64_t receive_error(struct socket *socket, struct message *message)
{
    struct datagram_queue *errors = &udp_of(socket)->errors;
    OWNED(datagram) datagram = datagram_dequeue(errors);
    if (!datagram)
        return -EAGAIN;
    const struct datagram *next = LIST_FRONT(&errors->datagrams, struct datagram, link);
    socket->error = next ? next->journey.error : 0;
    int64_t length = TRY(datagram_copy_out(socket, (struct arrival){datagram, 0}, message));
    put_refusal(socket, &datagram->journey, message);
    message->result_flags |= MSG_ERRQUEUE;
    return length;
}

static int64_t receive_udp(struct socket *socket, struct message *message)
{
    if (message->flags & MSG_ERRQUEUE)
        return receive_error(socket, message);
    struct arrival arrival;
    TRY(datagram_await(socket, &udp_of(socket)->queue, message, &arrival));
    OWNED(datagram) datagram = arrival.datagram;
    if (!datagram)
        return 0;
    int64_t length = TRY(datagram_copy_out(socket, arrival, message));
    put_arrival(socket, &datagram->journey, message);
    return length;
}

/* It takes effect even as it fails, which programs use to end another thread's receive. */
static int shut_down(struct socket *socket, uint32_t directions)
{
    socket->shutdown |= directions;
    socket_wake(socket, SOCKET_CHANGED);
    return socket->state == TCP_ESTABLISHED ? 0 : -ENOTCONN;
}

static int set_option(struct socket *socket, int level, int name, struct bytes value)
{
    /* Echo replies are all that a raw socket hears, so there is nothing for a filter to remove. */
    if (socket->type == SOCK_RAW && name == ICMP6_FILTER &&
        level == (socket->family == AF_INET ? SOL_RAW : SOL_ICMPV6))
        return 0;
    if (level != SOL_UDP)
        return inet_set_option(socket, level, name, value);
    int32_t number;
    TRY(option_read(value, SPAN_OF(number)));
    TRY(options_set_listed(socket, level, name, number));
    if (name == UDP_CORK && !number) {
        SCOPED_LOCK(&inet_of(socket)->changing);
        udp_uncork(udp_of(socket));
    }
    return 0;
}

static int get_option(struct socket *socket, int level, int name, struct option_reply *reply)
{
    return level == SOL_UDP ? options_get_listed(socket, level, name, reply)
                            : inet_get_option(socket, level, name, reply);
}

static int64_t measure(struct socket *socket, uint32_t command)
{
    struct udp_socket *self = udp_of(socket);
    if (command == SIOCOUTQ)
        return self->corked ? (int64_t)self->corked->length : 0;
    return command == FIONREAD ? (int64_t)datagram_queue_next_length(&self->queue) : -ENOTTY;
}

static uint32_t poll_udp(struct socket *socket)
{
    struct udp_socket *self = udp_of(socket);
    return datagram_events(socket, &self->queue) | SOCKET_WRITABLE |
           (list_is_empty(&self->errors.datagrams) ? 0 : POLLERR);
}

static void close_udp(struct socket *socket)
{
    struct udp_socket *self = udp_of(socket);
    inet_close(&self->inet);
    datagram_queue_clear(&self->queue);
    datagram_queue_clear(&self->errors);
    if (self->corked)
        datagram_put(self->corked);
}

static const struct socket_ops udp_ops = {
    .bind = inet_bind,
    .connect = udp_connect,
    .send = udp_send,
    .receive = receive_udp,
    .shutdown = shut_down,
    .name = inet_name,
    .peer_name = inet_peer_name,
    .set_option = set_option,
    .get_option = get_option,
    .measure = measure,
    .poll = poll_udp,
    .close = close_udp,
};

int udp_create(struct network *network, int family, struct socket **created)
{
    struct udp_socket *self = NEW(struct udp_socket);
    if (!self)
        return -ENOMEM;
    *created = &self->inet.socket;
    socket_init(*created, &udp_ops, network, family, SOCK_DGRAM, IPPROTO_UDP);
    inet_init(&self->inet);
    return 0;
}
