/* Socket addresses, messages and option values as the guest passes them. */
#pragma once

#include "abi/linux/address.h"

enum {
    LINUX_SOCKET_ADDRESS_MAX = 128,
    LINUX_UNIX_PATH_MAX = 108,
    LINUX_SOCKET_TYPE_MASK = 0xf,
    LINUX_SOCKET_TYPE_COUNT = 11,
    LINUX_FAMILY_COUNT = 46,
    LINUX_RIGHTS_MAX = 253, /* descriptors in one message */
    LINUX_INTERFACE_NAME_MAX = 16,
};

/* Ports, addresses and flow labels are big-endian. */
struct linux_sockaddr_in {
    uint16_t family;
    uint16_t port;
    uint8_t address[4];
    uint8_t padding[8];
};

struct linux_sockaddr_in6 {
    uint16_t family;
    uint16_t port;
    uint32_t flow;
    uint8_t address[16];
    uint32_t scope;
};

struct linux_sockaddr_un {
    uint16_t family;
    char path[LINUX_UNIX_PATH_MAX];
};

struct linux_sockaddr_nl {
    uint16_t family;
    uint16_t padding;
    uint32_t port;
    uint32_t groups;
};

struct linux_msghdr {
    uaddr name;
    int32_t name_length;
    uint32_t padding;
    uaddr vectors;
    uint64_t vector_count;
    uaddr control;
    uint64_t control_length;
    uint32_t flags;
    uint32_t end_padding;
};

struct linux_mmsghdr {
    struct linux_msghdr header;
    uint32_t length;
    uint32_t padding;
};

struct linux_cmsghdr {
    uint64_t length; /* with this header, without the padding to eight bytes */
    int32_t level;
    int32_t type;
};

struct linux_ucred {
    int32_t pid;
    uint32_t uid;
    uint32_t gid;
};

struct linux_linger {
    int32_t enabled;
    int32_t seconds;
};

struct linux_in_pktinfo {
    int32_t interface;
    uint8_t local[4];
    uint8_t destination[4];
};

struct linux_in6_pktinfo {
    uint8_t address[16];
    int32_t interface;
};

struct linux_extended_error {
    uint32_t error;
    uint8_t origin, type, code, padding;
    uint32_t information, data;
};

struct linux_ifreq {
    char name[LINUX_INTERFACE_NAME_MAX];
    union {
        struct linux_sockaddr_in address;
        int16_t flags;
        int32_t number;
        uint8_t bytes[24];
    };
};

struct linux_ifconf {
    int32_t length;
    uint32_t padding;
    uaddr requests;
};

/* Times are in microseconds, except the `since_` ones, in milliseconds. */
struct linux_tcp_info {
    uint8_t state, congestion_state, retransmits, probes, backoff, options, window_scales, limits;
    uint32_t retransmit_timeout, acknowledge_timeout, send_segment_size, receive_segment_size;
    uint32_t unacknowledged, selectively_acknowledged, lost, retransmitted, forward_acknowledged;
    uint32_t since_data_sent, since_ack_sent, since_data_received, since_ack_received;
    uint32_t path_mtu, receive_threshold, round_trip, round_trip_variance, send_threshold;
    uint32_t congestion_window, advertised_segment_size, reordering;
    uint32_t receive_round_trip, receive_space, total_retransmits;
    uint64_t pacing_rate, pacing_rate_max, bytes_acknowledged, bytes_received;
    uint32_t segments_out, segments_in, bytes_not_sent, round_trip_min;
    uint32_t data_segments_in, data_segments_out;
    uint64_t delivery_rate, busy_time, receive_window_limited, send_buffer_limited;
    uint32_t delivered, delivered_congested;
    uint64_t bytes_sent, bytes_retransmitted;
    uint32_t duplicates, reorderings_seen, out_of_order, send_window, receive_window, rehashes;
    uint16_t timeouts, timeout_recoveries;
    uint32_t timeout_time;
};

_Static_assert(sizeof(struct linux_sockaddr_in) == 16, "sockaddr_in");
_Static_assert(sizeof(struct linux_sockaddr_in6) == 28, "sockaddr_in6");
_Static_assert(sizeof(struct linux_sockaddr_un) == 110, "sockaddr_un");
_Static_assert(sizeof(struct linux_sockaddr_nl) == 12, "sockaddr_nl");
_Static_assert(sizeof(struct linux_msghdr) == 56, "msghdr");
_Static_assert(sizeof(struct linux_mmsghdr) == 64, "mmsghdr");
_Static_assert(sizeof(struct linux_extended_error) == 16, "sock_extended_err");
_Static_assert(sizeof(struct linux_ifreq) == 40, "ifreq");
_Static_assert(sizeof(struct linux_ifconf) == 16, "ifconf");
_Static_assert(sizeof(struct linux_tcp_info) == 248, "tcp_info");
