#include "sentry/net/netlink.h"

#include "sentry/kernel/task.h"
#include "sentry/net/socket_image.h"

#include <linux/rtnetlink.h>

/* A batch fits the one page that the most frugal programs read into. */
enum { BATCH_MAX = 3776, REPLY_MAX = 1024, FIRST_AUTOMATIC_PORT = -4097 };

struct netlink_socket {
    struct socket socket;
    struct tree_link port_link;
    uint32_t port, groups;
    struct datagram_queue queue;
};

static const struct socket_address kernel_address = {sizeof(kernel_address.nl),
                                                     .family = AF_NETLINK};

static struct netlink_socket *netlink_of(struct socket *socket)
{
    return CONTAINER_OF(socket, struct netlink_socket, socket);
}

static int take_port(struct netlink_socket *self, uint32_t port)
{
    struct tree *ports = &self->socket.network->netlink_ports;
    uint64_t key = (uint64_t)self->socket.protocol << 32 | port;
    if (tree_find(ports, key))
        return -EADDRINUSE;
    tree_insert(ports, &self->port_link, key);
    self->port = port;
    return 0;
}

static void ensure_port(struct netlink_socket *self)
{
    if (self->port || take_port(self, (uint32_t)task_current()->process->pid) == 0)
        return;
    for (uint32_t port = (uint32_t)(FIRST_AUTOMATIC_PORT - self->socket.cookie); !self->port;
         port--) {
        if (port)
            take_port(self, port);
    }
}

static int check_address(const struct socket_address *address)
{
    return address->length >= sizeof(address->nl) && address->family == AF_NETLINK ? 0 : -EINVAL;
}

static int check_destination(const struct socket_address *address)
{
    TRY(check_address(address));
    if (!address->nl.port && !address->nl.groups)
        return 0;
    return caller_capable(CAP_NET_ADMIN) ? -EOPNOTSUPP : -EPERM;
}

static int bind_netlink(struct socket *socket, const struct socket_address *address)
{
    struct netlink_socket *self = netlink_of(socket);
    TRY(check_address(address));
    if (self->port && self->port != address->nl.port)
        return -EINVAL;
    if (!self->port && address->nl.port)
        TRY(take_port(self, address->nl.port));
    ensure_port(self);
    self->groups = address->nl.groups;
    return 0;
}

static int connect_netlink(struct socket *socket, const struct socket_address *address,
                           int64_t deadline)
{
    (void)deadline;
    if (address->length >= sizeof(address->family) && address->family == AF_UNSPEC)
        return 0;
    TRY(check_destination(address));
    ensure_port(netlink_of(socket));
    return 0;
}

static int own_name(struct socket *socket, struct socket_address *address)
{
    *address = kernel_address;
    address->nl.port = netlink_of(socket)->port;
    address->nl.groups = netlink_of(socket)->groups;
    return 0;
}

static int peer_name(struct socket *socket, struct socket_address *address, bool accepting)
{
    (void)accepting;
    (void)socket;
    *address = kernel_address;
    return 0;
}

int netlink_deliver(struct socket *socket, struct bytes bytes)
{
    struct datagram *datagram = NULL;
    TRY(datagram_create(bytes, NULL, &datagram));
    datagram->source = kernel_address;
    datagram->ancillary.has_sender = true;
    datagram_enqueue(socket, &netlink_of(socket)->queue, datagram, SOCKET_READABLE);
    return 0;
}

static void send_batch(struct exchange *exchange)
{
    if (exchange->batch.used && !exchange->error)
        exchange->error = netlink_deliver(exchange->socket, writer_bytes(&exchange->batch));
    exchange->batch.used = 0;
}

/* Adds to the current reply, and keeps its length right. */
static void extend_reply(struct exchange *exchange, struct bytes bytes)
{
    struct writer *batch = &exchange->batch;
    write_bytes(batch, bytes);
    write_padding(batch, NLMSG_ALIGNTO);
    CHECK(!batch->failed);
    uint32_t length = (uint32_t)(batch->used - exchange->reply_start);
    span_copy(span_after(batch->buffer, exchange->reply_start), BYTES_OF(length));
}

static void begin_flagged(struct exchange *exchange, uint16_t type, uint16_t flags,
                          struct bytes fixed)
{
    if (writer_room(&exchange->batch) < REPLY_MAX)
        send_batch(exchange);
    struct nlmsghdr header = {0, type, flags, exchange->header.nlmsg_seq,
                              netlink_of(exchange->socket)->port};
    exchange->reply_start = exchange->batch.used;
    extend_reply(exchange, BYTES_OF(header));
    extend_reply(exchange, fixed);
}

void reply_begin(struct exchange *exchange, uint16_t type, struct bytes fixed)
{
    begin_flagged(exchange, type, exchange->is_dump ? NLM_F_MULTI : 0, fixed);
}

void reply_attribute(struct exchange *exchange, uint16_t type, struct bytes value)
{
    struct nlattr header = {(uint16_t)(sizeof(header) + value.length), type};
    extend_reply(exchange, BYTES_OF(header));
    extend_reply(exchange, value);
}

void reply_number(struct exchange *exchange, uint16_t type, uint32_t value)
{
    reply_attribute(exchange, type, BYTES_OF(value));
}

void reply_string(struct exchange *exchange, uint16_t type, const char *value)
{
    reply_attribute(exchange, type, bytes_make(value, strlen(value) + 1));
}

static struct bytes after_aligned(struct bytes bytes, size_t length)
{
    return bytes_after(bytes, MIN(NLMSG_ALIGN(length), bytes.length));
}

struct bytes request_attribute(const struct exchange *exchange, size_t fixed_length, uint16_t type)
{
    struct bytes rest = after_aligned(exchange->payload, fixed_length);
    struct nlattr header;
    while (span_copy(SPAN_OF(header), rest) == sizeof(header) && header.nla_len >= sizeof(header) &&
           header.nla_len <= rest.length) {
        if ((header.nla_type & NLA_TYPE_MASK) == type)
            return bytes_slice(rest, sizeof(header), header.nla_len - sizeof(header));
        rest = after_aligned(rest, header.nla_len);
    }
    return (struct bytes){0};
}

/* An error carries the request back, unless that is unwanted or too long. */
static void acknowledge(struct exchange *exchange, int error)
{
    struct nlmsgerr answer = {error, exchange->header};
    bool echoes = error && !OPTION_OF(exchange->socket, NETLINK_CAP_ACK) &&
                  exchange->payload.length <= BATCH_MAX - REPLY_MAX;
    begin_flagged(exchange, NLMSG_ERROR, echoes ? 0 : NLM_F_CAPPED, BYTES_OF(answer));
    if (echoes)
        extend_reply(exchange, exchange->payload);
}

static int answer(struct socket *socket, struct nlmsghdr header, struct bytes payload)
{
    uint8_t batch[BATCH_MAX];
    struct exchange exchange = {socket, header, payload, .batch = writer_make(SPAN_OF(batch))};
    int result = 0;
    if (header.nlmsg_flags & NLM_F_REQUEST && header.nlmsg_type >= NLMSG_MIN_TYPE) {
        exchange.is_dump = header.nlmsg_flags & NLM_F_DUMP;
        result = socket->protocol == NETLINK_ROUTE ? netlink_answer_route(&exchange)
                                                   : netlink_answer_diagnosis(&exchange);
    }
    send_batch(&exchange);
    if (result == 0 && exchange.is_dump)
        reply_begin(&exchange, NLMSG_DONE, BYTES_OF(result));
    else if (result < 0 || header.nlmsg_flags & NLM_F_ACK)
        acknowledge(&exchange, result);
    send_batch(&exchange);
    return exchange.error;
}

static int answer_all(struct socket *socket, struct bytes rest)
{
    struct nlmsghdr header;
    while (span_copy(SPAN_OF(header), rest) == sizeof(header) &&
           header.nlmsg_len >= sizeof(header) && header.nlmsg_len <= rest.length) {
        if (datagram_queue_cost(&netlink_of(socket)->queue) > (size_t)OPTION_OF(socket, SO_RCVBUF))
            return -ENOBUFS;
        TRY(answer(socket, header,
                   bytes_slice(rest, sizeof(header), header.nlmsg_len - sizeof(header))));
        rest = after_aligned(rest, header.nlmsg_len);
    }
    return 0;
}

static int64_t send_netlink(struct socket *socket, struct message *message)
{
    size_t length = message->io->remaining;
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    if (!length)
        return -ENODATA;
    SCOPED_ANCILLARY(ancillary);
    TRY(ancillary_parse(socket, message, &ancillary));
    if (message->address)
        TRY(check_destination(message->address));
    ensure_port(netlink_of(socket));
    if (length > (size_t)OPTION_OF(socket, SO_SNDBUF))
        return -EMSGSIZE;
    if (socket->protocol == NETLINK_KOBJECT_UEVENT)
        return -EPERM;
    OWNED(datagram) requests = NULL;
    TRY(datagram_create((struct bytes){0}, message->io, &requests));
    struct nlmsghdr first = {0};
    span_copy(SPAN_OF(first), datagram_bytes(requests));
    if (socket->protocol == NETLINK_ROUTE && first.nlmsg_type == RTM_GETLINK)
        interfaces_read_afresh(socket->network);
    else if (socket->protocol == NETLINK_ROUTE)
        interfaces_update(socket->network);
    TRY(answer_all(socket, datagram_bytes(requests)));
    return (int64_t)length;
}

static int64_t receive_netlink(struct socket *socket, struct message *message)
{
    if (message->flags & MSG_OOB)
        return -EOPNOTSUPP;
    struct arrival arrival;
    TRY(datagram_await(socket, &netlink_of(socket)->queue, message, &arrival));
    OWNED(datagram) datagram = arrival.datagram;
    int64_t length = TRY(datagram_copy_out(socket, arrival, message));
    if (OPTION_OF(socket, NETLINK_PKTINFO))
        control_put_int(message, SOL_NETLINK, NETLINK_PKTINFO, 0);
    ancillary_deliver(&datagram->ancillary, socket, message);
    return length;
}

static int set_option(struct socket *socket, int level, int name, struct bytes value)
{
    if (level != SOL_NETLINK)
        return -ENOPROTOOPT;
    int32_t number = 0;
    span_copy(SPAN_OF(number), value);
    if (name != NETLINK_ADD_MEMBERSHIP && name != NETLINK_DROP_MEMBERSHIP)
        return options_set_listed(socket, level, name, number);
    if (number <= 0)
        return -EINVAL;
    uint32_t *groups = &netlink_of(socket)->groups;
    uint32_t group = number <= 32 ? UINT32_C(1) << (number - 1) : 0;
    *groups = name == NETLINK_ADD_MEMBERSHIP ? *groups | group : *groups & ~group;
    return 0;
}

static int get_option(struct socket *socket, int level, int name, struct option_reply *reply)
{
    return level == SOL_NETLINK ? options_get_listed(socket, level, name, reply) : -ENOPROTOOPT;
}

static uint32_t poll_netlink(struct socket *socket)
{
    return datagram_events(socket, &netlink_of(socket)->queue) | SOCKET_WRITABLE;
}

static void close_netlink(struct socket *socket)
{
    struct netlink_socket *self = netlink_of(socket);
    if (self->port)
        tree_remove(&socket->network->netlink_ports, &self->port_link);
    datagram_queue_clear(&self->queue);
}

static const struct socket_ops netlink_ops = {
    .bind = bind_netlink,
    .connect = connect_netlink,
    .send = send_netlink,
    .receive = receive_netlink,
    .name = own_name,
    .peer_name = peer_name,
    .set_option = set_option,
    .get_option = get_option,
    .poll = poll_netlink,
    .close = close_netlink,
};

int netlink_create(struct network *network, int type, int protocol, struct socket **created)
{
    if (type != SOCK_RAW && type != SOCK_DGRAM)
        return -ESOCKTNOSUPPORT;
    if (protocol != NETLINK_ROUTE && protocol != NETLINK_SOCK_DIAG &&
        protocol != NETLINK_KOBJECT_UEVENT)
        return -EPROTONOSUPPORT;
    struct netlink_socket *self = NEW(struct netlink_socket);
    if (!self)
        return -ENOMEM;
    socket_init(&self->socket, &netlink_ops, network, AF_NETLINK, type, protocol);
    *created = &self->socket;
    return 0;
}

int netlink_visit(struct image *image, struct socket *socket)
{
    struct netlink_socket *self = netlink_of(socket);
    uint32_t port = self->port;
    if (VISIT(image, port) && image->loading)
        TRY(image_require(image, take_port(self, port) == 0, "netlink port"));
    VISIT(image, self->groups);
    return datagram_queue_visit(image, socket, &self->queue);
}
