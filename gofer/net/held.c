/* Host sockets, their addresses and their options. */
#include <netinet/tcp.h>

#include "gofer/net/broker.h"
#include "platform/base/codec.h"

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

int host_address_make(int family, struct endpoint endpoint, uint32_t scope,
                      struct host_address *address)
{
    bool four = family == AF_INET;
    if (four && !ip_is_four(endpoint.address))
        return -EAFNOSUPPORT;
    *address = (struct host_address){
        .in6 = {(sa_family_t)family, htons(endpoint.port), .sin6_scope_id = scope},
        .length = four ? sizeof(address->in) : sizeof(address->in6)};
    span_copy(four ? SPAN_OF(address->in.sin_addr) : SPAN_OF(address->in6.sin6_addr),
              ip_bytes(&endpoint.address, family));
    return 0;
}

struct endpoint host_address_endpoint(const struct host_address *address)
{
    struct endpoint endpoint = {ip_any(address->any.sa_family), ntohs(address->in.sin_port)};
    if (address->any.sa_family == AF_INET)
        span_copy(span_after(SPAN_OF(endpoint.address), IPV4_OFFSET),
                  BYTES_OF(address->in.sin_addr));
    else
        span_copy(SPAN_OF(endpoint.address), BYTES_OF(address->in6.sin6_addr));
    return endpoint;
}

struct endpoint host_socket_name(int fd)
{
    struct host_address address = {.length = sizeof(address.in6)};
    NETWORK_CALL(SYS_getsockname, fd, &address.any, &address.length);
    return host_address_endpoint(&address);
}

int host_socket_open(int family, int protocol)
{
    if ((family != AF_INET && family != AF_INET6) ||
        (protocol != IPPROTO_TCP && protocol != IPPROTO_UDP && protocol != IPPROTO_ICMP))
        return -EPROTO;
    int type = protocol == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM;
    if (protocol == IPPROTO_ICMP && family == AF_INET6)
        protocol = IPPROTO_ICMPV6;
    return NETWORK_CALL(SYS_socket, family, type | SOCKET_FLAGS, protocol);
}

int host_socket_set(int fd, int level, int name, int value)
{
    return NETWORK_CALL(SYS_setsockopt, fd, level, name, &value, sizeof(value));
}

static bool is_listed(const struct network_option *option)
{
    static const struct network_option listed[] = {
#define GOFER_OPTION(level, name) {level, name, 0},
#define STREAM_OPTION GOFER_OPTION
#include "abi/wire/network_options.def"
    };
    for (size_t index = 0; index < ARRAY_LENGTH(listed); index++) {
        if (listed[index].level == option->level && listed[index].name == option->name)
            return true;
    }
    return false;
}

int host_socket_configure(int fd, struct bytes options)
{
    for (struct reader reader = reader_make(options); reader.rest.length;) {
        struct network_option option;
        read_into(&reader, SPAN_OF(option));
        if (reader.failed || !is_listed(&option))
            return -EPROTO;
        host_socket_set(fd, option.level, option.name, option.value);
    }
    return 0;
}

struct held *held_find(struct broker *broker, uint64_t number)
{
    return TREE_FIND(&broker->sockets, number, struct held, link);
}

int held_adopt(struct broker *broker, uint64_t number, int fd, struct held **held)
{
    struct held *made = broker->sockets.length < broker->sockets_max ? NEW(struct held) : NULL;
    if (!made) {
        host_close(fd);
        return -ENOBUFS;
    }
    made->broker = broker;
    made->source.fd = fd;
    tree_insert(&broker->sockets, &made->link, number);
    *held = made;
    return 0;
}

int held_create(struct broker *broker, const struct request *request, struct held **held)
{
    const struct network_message *message = &request->message;
    if (message->socket >= NETWORK_FIRST_ACCEPTED || held_find(broker, message->socket))
        return -EPROTO;
    bool is_unix = message->type == NETWORK_UNIX_BIND || message->type == NETWORK_UNIX_PROBE ||
                   message->type == NETWORK_UNIX_CONNECT;
    int fd = TRY(is_unix ? NETWORK_CALL(SYS_socket, AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0)
                         : host_socket_open(message->family, message->protocol));
    TRY(held_adopt(broker, message->socket, fd, held));
    (*held)->family = is_unix ? AF_UNIX : message->family;
    (*held)->protocol = is_unix ? 0 : message->protocol;
    flow_name_process(&(*held)->flow, request);
    return 0;
}

void held_destroy(struct held *held, bool reset)
{
    conversations_end(held);
    stream_end(held, reset);
    tree_remove(&held->broker->sockets, &held->link);
    heap_free(held->path);
    heap_free(held);
}

void held_abandon(struct held *held)
{
    held_destroy(held, true);
}

void held_review_all(struct guard_owner *owner)
{
    struct broker *broker = CONTAINER_OF(owner, struct broker, owner);
    TREE_FOR_EACH (struct held, held, &broker->sockets, link)
        stream_review(held);
    conversations_review(broker);
}

void flow_name_process(struct flow *flow, const struct request *request)
{
    struct bytes command = BYTES_OF(request->message.command);
    flow->pid = request->message.pid;
    span_copy_string(SPAN_OF(flow->command), bytes_up_to(command, bytes_find(command, 0)));
}

int flow_of_request(const struct request *request, int protocol, struct flow *flow)
{
    *flow = (struct flow){.protocol = protocol, .peer = endpoint_of_network(request->message.peer)};
    flow_name_process(flow, request);
    if (protocol == IPPROTO_ICMP)
        flow->peer.port = 0;
    /* The host would take it for an address of its own, and not always for loopback. */
    return ip_is_any(flow->peer.address) ? -EINVAL : 0;
}

/* Programs that wait for a local server to start expect a refusal. */
int flow_denial(const struct flow *flow)
{
    return ip_is_local(flow->peer.address) ? -ECONNREFUSED : -EACCES;
}
