/*
 * The sandbox's network: its sockets, their names and ports, and its settings. Between two
 * guest sockets a connection is a pair of buffers, and there are no packets. The rest of the
 * traffic uses the host's sockets, by way of sentry/net/uplink.h.
 */
#pragma once

#include "platform/base/table.h"
#include "platform/base/text.h"
#include "platform/base/tree.h"
#include "sentry/net/interfaces.h"

/* The sysctls, in a form that sentry/net/settings.c can list. */
struct network_settings {
    int32_t backlog_max;
    int32_t receive_buffer, receive_buffer_max, send_buffer, send_buffer_max, control_max;
    int32_t unix_queue_max;
    int32_t ephemeral_ports[2], unprivileged_port, ping_groups[2];
    int32_t time_to_live, nonlocal_bind, forwarding;
    int32_t keepalive_idle, keepalive_interval, keepalive_probes, fin_timeout;
    int32_t tcp_receive_buffer[3], tcp_send_buffer[3];
    int32_t syn_cookies, syn_backlog, time_wait_reuse, fast_open;
    int32_t ipv6_only, ipv6_disabled;
};

/* One protocol's ports. Both trees hold struct inet_socket, keyed by port. */
struct ports {
    struct tree bound;
    struct tree receiving; /* TCP's listeners, or all of UDP's */
    uint32_t next_ephemeral;
};

/* Files on their way through Unix sockets. */
struct flights {
    struct list sockets;   /* those that are themselves in flight */
    struct tree users;     /* how many files each user has in flight */
    struct list discarded; /* of struct rights, whose files are yet to be put */
    bool flushing;
    size_t closes; /* since the last search for cycles */
};

struct network {
    struct network_settings settings;
    struct list sockets; /* every open one */
    uint64_t last_cookie;
    struct table abstract_names;
    struct flights flights;
    struct ports tcp, udp, ping;
    struct tree netlink_ports;
    uint64_t loopback_bytes, loopback_packets;
    struct list spare_transits; /* buffers of sentry/net/host_stream.c */
    struct topology topology;
    struct interface_folders *folders; /* of /sys/class/net, once it is read */
    const struct gofer *files;         /* whose bind mounts the network Gofer has too */
    struct uplink *uplink;             /* NULL if there is only loopback */
    bool is_held; /* for a checkpoint: no socket changes, by a notice or by giving up */
};

/* NULL without memory. Needs no caller. */
struct network *network_create(void);

/* Once no task is left. May block. */
void network_destroy(struct network *network);

static inline void network_count_traffic(struct network *network, size_t length)
{
    network->loopback_bytes += length;
    network->loopback_packets++;
}
