/* What each request may do to a socket in each state. */
#include "gofer/net/broker.h"

static int bind_socket(struct broker *broker, const struct request *request)
{
    const struct network_message *message = &request->message;
    OWNED(held) held = NULL;
    TRY(held_create(broker, request, &held));
    TRY(host_socket_configure(held->source.fd, request->payload));
    struct host_address address;
    TRY(host_address_make(held->family, endpoint_of_network(message->local), message->interface,
                          &address));
    TRY(NETWORK_CALL(SYS_bind, held->source.fd, &address.any, address.length));
    held->state = HELD_BOUND;
    held->port = host_socket_name(held->source.fd).port;
    if (held->protocol != IPPROTO_TCP)
        TRY(datagrams_start(held));
    (void)MOVE(held);
    return 0;
}

static bool takes_datagrams(const struct held *held)
{
    return held->protocol == IPPROTO_UDP || held->protocol == IPPROTO_ICMP;
}

static int serve_held(struct held *held, const struct request *request)
{
    switch (request->message.type) {
    case NETWORK_LISTEN:
        return takes_datagrams(held) ? -EPROTO : stream_listen(held, request);
    case NETWORK_ROOM:
        return stream_add_room(held, request->message.number);
    case NETWORK_CONFIGURE:
        return host_socket_configure(held->source.fd, request->payload);
    case NETWORK_JOIN:
        return takes_datagrams(held) ? datagrams_join(held, request) : -EPROTO;
    case NETWORK_SEND:
        return takes_datagrams(held) ? datagrams_send(held, request) : -EPROTO;
    case NETWORK_CLOSE:
        held_destroy(held, request->message.number);
        return 0;
    default:
        return -EPROTO;
    }
}

int request_serve(struct broker *broker, struct request *request)
{
    uint16_t type = request->message.type;
    switch (type) {
    case NETWORK_DESCRIBE:
        return topology_describe(broker, request);
    case NETWORK_ROUTE:
        return datagrams_route(request);
    case NETWORK_BIND:
        return bind_socket(broker, request);
    case NETWORK_CONNECT:
        return stream_connect_out(broker, request);
    case NETWORK_UNIX_BIND:
        return host_sockets_bind(broker, request);
    case NETWORK_UNIX_CONNECT:
        return host_sockets_connect(broker, request);
    case NETWORK_UNIX_PROBE:
        return host_sockets_probe(broker, request);
    default:
        break;
    }
    struct held *held = held_find(broker, request->message.socket);
    if (held)
        return serve_held(held, request);
    /* A socket can be closed while the request that would have made it is failing. */
    return type >= NETWORK_LISTEN && type <= NETWORK_CLOSE ? -EBADF : -EPROTO;
}
