/* NETLINK_SOCK_DIAG: the lists of sockets that ss reads. Filters are left to the reader. */
#include "sentry/net/census.h"
#include "sentry/net/netlink.h"
#include "sentry/net/tcp.h"
#include "sentry/net/unix.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

static struct queue_sizes queue_sizes(struct socket *socket)
{
    struct queue_sizes sizes = census_queue_sizes(socket);
    if (socket->state == TCP_LISTEN)
        sizes.unsent = (uint32_t)socket->backlog;
    return sizes;
}

static void put_inet(struct exchange *exchange, struct socket *socket, uint8_t extensions)
{
    const struct inet_socket *inet = inet_of(socket);
    struct queue_sizes sizes = queue_sizes(socket);
    struct inet_diag_msg fixed = {
        .idiag_family = (uint8_t)socket->family,
        .idiag_state = (uint8_t)socket->state,
        .id = {.idiag_sport = htons(inet->local.port), .idiag_dport = htons(inet->remote.port)},
        .idiag_rqueue = sizes.unread,
        .idiag_wqueue = sizes.unsent,
        .idiag_uid = socket->user,
        .idiag_inode = (uint32_t)socket_inode_number(socket),
    };
    span_copy(SPAN_OF(fixed.id.idiag_src), ip_bytes(&inet->local.address, socket->family));
    span_copy(SPAN_OF(fixed.id.idiag_dst), ip_bytes(&inet->remote.address, socket->family));
    span_copy(SPAN_OF(fixed.id.idiag_cookie), BYTES_OF(socket->cookie));
    reply_begin(exchange, SOCK_DIAG_BY_FAMILY, BYTES_OF(fixed));
    reply_attribute(exchange, INET_DIAG_SHUTDOWN, BYTES_OF((uint8_t){socket->shutdown}));
    if (socket->family == AF_INET6 && !inet->remote.port)
        reply_attribute(exchange, INET_DIAG_SKV6ONLY,
                        BYTES_OF((uint8_t){OPTION_OF(socket, IPV6_V6ONLY)}));
    if (socket->protocol == IPPROTO_TCP && extensions & 1 << (INET_DIAG_INFO - 1)) {
        struct linux_tcp_info info = tcp_describe(socket);
        reply_attribute(exchange, INET_DIAG_INFO, BYTES_OF(info));
    }
}

static int list_inet(struct exchange *exchange)
{
    struct inet_diag_req_v2 request;
    TRY(option_read(exchange->payload, SPAN_OF(request)));
    LIST_FOR_EACH (struct socket, socket, &exchange->socket->network->sockets, network_link) {
        if (census_includes(socket, request.sdiag_family, request.sdiag_protocol) &&
            request.idiag_states & 1U << socket->state)
            put_inet(exchange, socket, request.idiag_ext);
    }
    return 0;
}

static void put_unix(struct exchange *exchange, struct socket *socket, uint32_t shown)
{
    struct unix_socket *self = unix_of(socket);
    struct queue_sizes sizes = queue_sizes(socket);
    struct unix_diag_msg fixed = {
        .udiag_family = AF_UNIX,
        .udiag_type = (uint8_t)socket->type,
        .udiag_state = (uint8_t)socket->state,
        .udiag_ino = (uint32_t)socket_inode_number(socket),
    };
    span_copy(SPAN_OF(fixed.udiag_cookie), BYTES_OF(socket->cookie));
    reply_begin(exchange, SOCK_DIAG_BY_FAMILY, BYTES_OF(fixed));
    if (shown & UDIAG_SHOW_NAME && self->name.length)
        reply_attribute(exchange, UNIX_DIAG_NAME, unix_name_bytes(&self->name));
    if (shown & UDIAG_SHOW_PEER && self->peer)
        reply_number(exchange, UNIX_DIAG_PEER, (uint32_t)socket_inode_number(&self->peer->socket));
    if (shown & UDIAG_SHOW_RQLEN)
        reply_attribute(exchange, UNIX_DIAG_RQLEN, BYTES_OF(sizes));
    if (shown & UDIAG_SHOW_UID)
        reply_number(exchange, UNIX_DIAG_UID, socket->user);
    reply_attribute(exchange, UNIX_DIAG_SHUTDOWN, BYTES_OF((uint8_t){socket->shutdown}));
}

static int list_unix(struct exchange *exchange)
{
    struct unix_diag_req request;
    TRY(option_read(exchange->payload, SPAN_OF(request)));
    LIST_FOR_EACH (struct socket, socket, &exchange->socket->network->sockets, network_link) {
        if (socket->family == AF_UNIX && socket->file && request.udiag_states & 1U << socket->state)
            put_unix(exchange, socket, request.udiag_show);
    }
    return 0;
}

int netlink_answer_diagnosis(struct exchange *exchange)
{
    if (exchange->header.nlmsg_type != SOCK_DIAG_BY_FAMILY || !exchange->payload.length)
        return -EINVAL;
    if (!exchange->is_dump)
        return -EOPNOTSUPP;
    int family = exchange->payload.data[0];
    if (family == AF_INET || family == AF_INET6)
        return list_inet(exchange);
    return family == AF_UNIX ? list_unix(exchange) : -ENOENT;
}
