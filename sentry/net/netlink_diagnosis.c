/* NETLINK_SOCK_DIAG: the lists of sockets that ss reads.  */
#include <limits.h>

#include "sentry/net/census.h"
#include "sentry/net/netlink.h"
#include "sentry/net/tcp.h"
#include "sentry/net/unix.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

enum { FILTER_MAX = 4096 };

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

static int matches_host(struct endpoint endpoint, struct reader *operand)
{
    struct inet_diag_hostcond wanted;
    read_into(operand, SPAN_OF(wanted));
    struct bytes own = ip_bytes(&endpoint.address, wanted.family);
    if (wanted.prefix_len > own.length * CHAR_BIT)
        return -EINVAL;
    if (wanted.port != -1 && wanted.port != endpoint.port)
        return false;
    if (wanted.family == AF_INET && !ip_is_four(endpoint.address))
        return false;
    for (size_t bit = 0; wanted.family != AF_UNSPEC && bit < wanted.prefix_len; bit += CHAR_BIT) {
        size_t ignored = CHAR_BIT - MIN(wanted.prefix_len - bit, (size_t)CHAR_BIT);
        if ((read_u8(operand) ^ own.data[bit / CHAR_BIT]) >> ignored)
            return false;
    }
    return true;
}

/* It is in the last field of a second instruction. */
static uint16_t read_port(struct reader *operand)
{
    return (uint16_t)(read_u32(operand) >> 16);
}

static int holds(const struct inet_socket *inet, uint8_t condition, struct reader *operand)
{
    switch (condition) {
    case INET_DIAG_BC_NOP:
        return true;
    case INET_DIAG_BC_JMP:
        return false;
    case INET_DIAG_BC_AUTO:
        return !inet->port_chosen;
    case INET_DIAG_BC_S_GE:
        return inet->local.port >= read_port(operand);
    case INET_DIAG_BC_S_LE:
        return inet->local.port <= read_port(operand);
    case INET_DIAG_BC_D_GE:
        return inet->remote.port >= read_port(operand);
    case INET_DIAG_BC_D_LE:
        return inet->remote.port <= read_port(operand);
    case INET_DIAG_BC_S_COND:
        return matches_host(inet->local, operand);
    case INET_DIAG_BC_D_COND:
        return matches_host(inet->remote, operand);
    default:
        return -EOPNOTSUPP;
    }
}

/* Each instruction jumps forward: to the very end to accept, or past it to reject. */
static int passes_filter(const struct inet_socket *inet, struct bytes rest)
{
    while (rest.length) {
        struct reader reader = reader_make(rest);
        struct inet_diag_bc_op instruction;
        read_into(&reader, SPAN_OF(instruction));
        size_t jump =
            TRY(holds(inet, instruction.code, &reader)) ? instruction.yes : instruction.no;
        if (reader.failed || jump < sizeof(instruction))
            return -EINVAL;
        if (jump > rest.length)
            return false;
        rest = bytes_after(rest, jump);
    }
    return true;
}

static int list_inet(struct exchange *exchange)
{
    struct inet_diag_req_v2 request;
    TRY(option_read(exchange->payload, SPAN_OF(request)));
    struct bytes filter = request_attribute(exchange, sizeof(request), INET_DIAG_REQ_BYTECODE);
    if (filter.length > FILTER_MAX)
        return -EINVAL;
    uint32_t protocol = request.sdiag_protocol;
    span_copy(SPAN_OF(protocol),
              request_attribute(exchange, sizeof(request), INET_DIAG_REQ_PROTOCOL));
    if (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP)
        return -ENOENT;
    LIST_FOR_EACH (struct socket, socket, &exchange->socket->network->sockets, network_link) {
        if (census_includes(socket, request.sdiag_family, (int)protocol) &&
            request.idiag_states & 1U << socket->state &&
            TRY(passes_filter(inet_of(socket), filter)))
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
    if (!exchange->payload.length)
        return -EINVAL;
    if (exchange->header.nlmsg_type != SOCK_DIAG_BY_FAMILY || !exchange->is_dump)
        return -EOPNOTSUPP;
    int family = exchange->payload.data[0];
    if (family == AF_INET || family == AF_INET6)
        return list_inet(exchange);
    return family == AF_UNIX ? list_unix(exchange) : -ENOENT;
}
