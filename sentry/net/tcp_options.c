/* The options of the level SOL_TCP. */
#include <linux/sockios.h>

#include "sentry/net/host_stream.h"
#include "sentry/net/stream.h"
#include "sentry/net/tcp.h"

enum {
    SEGMENT_DEFAULT = 536,
    SEGMENT_MIN = 88,
    INITIAL_WINDOW = 10,
    REORDERING = 3,
    RETRANSMIT_TIMEOUT_MIN = 200000,
};

/* The one that every Linux has. There is no congestion for it to control. */
static const char congestion_control[16] = "reno";

static int set_congestion_control(struct bytes name)
{
    if (!name.length)
        return -EINVAL;
    return bytes_equal_string(bytes_up_to(name, bytes_find(name, 0)), congestion_control) ? 0
                                                                                          : -ENOENT;
}

int tcp_set_option(struct socket *socket, int level, int name, struct bytes value)
{
    if (level != SOL_TCP)
        return inet_set_option(socket, level, name, value);
    if (name == TCP_CONGESTION)
        return set_congestion_control(value);
    if (name == TCP_ULP)
        return -ENOENT;
    int32_t number;
    TRY(option_read(value, SPAN_OF(number)));
    if (name == TCP_MAXSEG && number && number < SEGMENT_MIN)
        return -EINVAL;
    TRY(options_set_listed(socket, level, name, number));
    if ((name == TCP_CORK && !number) || (name == TCP_NODELAY && number))
        stream_uncork(socket->outgoing);
    return 0;
}

static uint32_t segment_size(const struct socket *socket)
{
    return (uint32_t)(OPTION_OF(socket, TCP_MAXSEG)
                          ?: socket->outgoing ? STREAM_SEGMENT_MAX
                                              : SEGMENT_DEFAULT);
}

struct linux_tcp_info tcp_describe(struct socket *socket)
{
    struct linux_tcp_info info = {
        .state = (uint8_t)socket->state,
        .congestion_window = INITIAL_WINDOW,
        .reordering = REORDERING,
        .pacing_rate = UINT64_MAX,
        .pacing_rate_max = UINT64_MAX,
    };
    if (host_stream_describe(socket, &info))
        return info;
    if (socket->state == TCP_LISTEN) {
        info.unacknowledged = (uint32_t)socket->pending.length;
        info.selectively_acknowledged = (uint32_t)socket->backlog;
        return info;
    }
    info.send_segment_size = info.receive_segment_size = segment_size(socket);
    if (!socket->outgoing)
        return info;
    const struct byte_queue *sent = &socket->outgoing->bytes;
    info.retransmit_timeout = RETRANSMIT_TIMEOUT_MIN;
    info.advertised_segment_size = STREAM_SEGMENT_MAX;
    info.path_mtu = socket->family == AF_INET ? UINT16_MAX : LOOPBACK_MTU;
    info.round_trip = info.round_trip_min = 1;
    info.send_threshold = INT32_MAX;
    info.receive_space = info.receive_window = (uint32_t)OPTION_OF(socket, SO_RCVBUF);
    info.bytes_not_sent = (uint32_t)stream_measure(socket, SIOCOUTQNSD);
    info.bytes_sent = sent->removed + sent->length - MIN(sent->length, info.bytes_not_sent);
    info.bytes_acknowledged = info.bytes_sent;
    info.bytes_received = socket->incoming->bytes.removed + stream_visible(socket->incoming);
    return info;
}

int tcp_get_option(struct socket *socket, int level, int name, struct option_reply *reply)
{
    if (level != SOL_TCP)
        return inet_get_option(socket, level, name, reply);
    if (name == TCP_CONGESTION)
        return option_reply_bytes(reply, BYTES_OF(congestion_control));
    if (name == TCP_MAXSEG)
        return option_reply_int(reply, (int32_t)(host_stream_exists(socket)
                                                     ? tcp_describe(socket).send_segment_size
                                                     : segment_size(socket)));
    if (name != TCP_INFO)
        return options_get_listed(socket, level, name, reply);
    struct linux_tcp_info info = tcp_describe(socket);
    return option_reply_bytes(reply, BYTES_OF(info));
}
