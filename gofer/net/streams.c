/* Connections: making, accepting, donating and ending them. */
#include <poll.h>
#include <sys/ioctl.h>

#include "abi/linux/socket.h"
#include "gofer/net/broker.h"

#include <netinet/tcp.h>

/* Of a connection to the proxy, each way. A larger one means fewer, larger moves. */
enum { DIVERTED_BUFFER_BYTES = 1024 * 1024 };

static struct held *held_of(struct source *source)
{
    return CONTAINER_OF(source, struct held, source);
}

static void note_end(const struct held *held)
{
    struct linux_tcp_info info = {0};
    socklen_t length = sizeof(info);
    NETWORK_CALL(SYS_getsockopt, held->source.fd, SOL_TCP, TCP_INFO, &info, &length);
    guard_note_end(held->broker->guard, &held->flow,
                   info.bytes_sent - info.bytes_retransmitted + info.bytes_not_sent,
                   info.bytes_received);
}

/* Closing is not enough, since the Sentry may have kept its copy. */
static void revoke_copies(const struct held *held, bool reset)
{
    int fd = held->source.fd;
    bool is_tcp = held->protocol == IPPROTO_TCP && held->passage == PASSAGE_DIRECT;
    int unread = 0;
    if (is_tcp) {
        note_end(held);
        NETWORK_CALL(SYS_ioctl, fd, FIONREAD, &unread);
    }
    struct sockaddr nobody = {.sa_family = AF_UNSPEC};
    if (!is_tcp || (!reset && !unread) ||
        NETWORK_CALL(SYS_connect, fd, &nobody, sizeof(nobody)) < 0)
        NETWORK_CALL(SYS_shutdown, fd, SHUT_RDWR);
}

void stream_end(struct held *held, bool reset)
{
    if (held->state == HELD_DONATED)
        revoke_copies(held, reset);
    loop_forget(&held->broker->loop, &held->source);
    if (held->source.fd >= 0)
        host_close(held->source.fd);
    held->source.fd = -1;
    held->state = HELD_ENDED;
}

void stream_donate(struct held *held, const struct network_message *message)
{
    held->state = HELD_DONATED;
    link_send(held->broker, message, (struct bytes){0}, held->source.fd);
}

/* Gives the host's socket to the guard, and leaves in its place one that leads to the guard. */
static int divert(struct held *held)
{
    int ends[2] = {-1, -1};
    TRY(NETWORK_CALL(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends));
    int upstream = held->source.fd;
    if (held->passage == PASSAGE_RESOLVER) {
        host_close(upstream);
        upstream = -1;
    } else {
        host_socket_set(ends[0], SOL_SOCKET, SO_SNDBUF, DIVERTED_BUFFER_BYTES);
        host_socket_set(ends[1], SOL_SOCKET, SO_SNDBUF, DIVERTED_BUFFER_BYTES);
    }
    held->source.fd = ends[0];
    guard_carry(held->broker->guard, &held->flow, ends[1], upstream);
    return 0;
}

static void conclude(struct held *held, int result)
{
    struct network_message message = {
        .type = NETWORK_CONNECTED,
        .socket = held->link.key,
        .local = network_endpoint_of(host_socket_name(held->source.fd)),
        .number = held->passage == PASSAGE_DIRECT ? 0 : NETWORK_NOT_TCP};
    loop_forget(&held->broker->loop, &held->source);
    if (result == 0 && held->passage != PASSAGE_DIRECT)
        result = divert(held);
    if (result == 0) {
        stream_donate(held, &message);
        return;
    }
    message.error = (uint32_t)-result;
    stream_end(held, true);
    link_send(held->broker, &message, (struct bytes){0}, -1);
}

static void finish_connecting(struct source *source, uint32_t events)
{
    (void)events;
    int error = 0;
    socklen_t length = sizeof(error);
    int result = NETWORK_CALL(SYS_getsockopt, source->fd, SOL_SOCKET, SO_ERROR, &error, &length);
    conclude(held_of(source), result ?: -error);
}

static int dial(struct held *held, struct request *request)
{
    int fd = held->source.fd;
    struct host_address address;
    TRY(host_socket_configure(fd, request->payload));
    TRY(flow_of_request(request, IPPROTO_TCP, &held->flow));
    TRY(host_address_make(held->family, held->flow.peer, request->message.interface, &address));
    held->passage = guard_admit(held->broker->guard, &held->flow);
    if (held->passage == PASSAGE_DENIED)
        return flow_denial(&held->flow);
    if (held->passage == PASSAGE_RESOLVER) {
        conclude(held, 0);
        return 0;
    }
    int result = NETWORK_CALL(SYS_connect, fd, &address.any, address.length);
    if (result < 0 && result != -EINPROGRESS)
        return result;
    held->state = HELD_CONNECTING;
    held->source.ready = finish_connecting;
    request->reply.local = network_endpoint_of(host_socket_name(fd));
    /* A peer on this machine has answered already. */
    if (NETWORK_CALL(SYS_poll, &((struct pollfd){fd, POLLOUT, 0}), 1, 0) != 1)
        return loop_watch(&held->broker->loop, &held->source, EPOLLOUT);
    finish_connecting(&held->source, 0);
    return 0;
}

int stream_connect_out(struct broker *broker, struct request *request)
{
    OWNED(held) held = held_find(broker, request->message.socket);
    if (!held)
        TRY(held_create(broker, request, &held));
    if (held->protocol != IPPROTO_TCP || (held->state != HELD_FRESH && held->state != HELD_BOUND))
        return -EPROTO;
    TRY(dial(held, request));
    (void)MOVE(held);
    return 0;
}

/* Gives whether the Sentry got it. */
static bool pass_in(struct held *listener, int fd, const struct host_address *peer)
{
    struct broker *broker = listener->broker;
    struct network_message message = {.type = NETWORK_ACCEPTED,
                                      .socket = listener->link.key,
                                      .accepted =
                                          NETWORK_FIRST_ACCEPTED + broker->accepted_count++};
    OWNED(held) held = NULL;
    if (held_adopt(broker, message.accepted, fd, &held) < 0)
        return false;
    held->family = listener->family;
    held->protocol = listener->protocol;
    held->passage = PASSAGE_DIRECT;
    if (held->family != AF_UNIX) {
        held->flow = listener->flow;
        held->flow.peer = host_address_endpoint(peer);
        if (guard_admit(broker->guard, &held->flow) != PASSAGE_DIRECT) {
            struct sockaddr nobody = {.sa_family = AF_UNSPEC};
            NETWORK_CALL(SYS_connect, fd, &nobody, sizeof(nobody));
            return false;
        }
        message.local = network_endpoint_of(host_socket_name(fd));
        message.peer = network_endpoint_of(held->flow.peer);
        message.interface = held->family == AF_INET6 ? peer->in6.sin6_scope_id : 0;
    }
    stream_donate(MOVE(held), &message);
    return true;
}

static void accept_one(struct source *source, uint32_t events)
{
    (void)events;
    struct held *listener = held_of(source);
    struct host_address peer = {.length = sizeof(peer.in6)};
    int fd = NETWORK_CALL(SYS_accept4, source->fd, &peer.any, &peer.length,
                          SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0 && pass_in(listener, fd, &peer) && --listener->room == 0)
        loop_forget(&listener->broker->loop, source);
}

int stream_add_room(struct held *held, uint32_t count)
{
    if (held->state != HELD_LISTENING || !count || count > NETWORK_ACCEPT_WINDOW - held->room)
        return -EPROTO;
    held->room += count;
    return loop_watch(&held->broker->loop, &held->source, EPOLLIN);
}

int stream_listen(struct held *held, const struct request *request)
{
    if (held->state != HELD_BOUND && held->state != HELD_LISTENING)
        return -EPROTO;
    TRY(host_socket_configure(held->source.fd, request->payload));
    TRY(NETWORK_CALL(SYS_listen, held->source.fd, request->message.number));
    if (held->state == HELD_LISTENING)
        return 0;
    held->state = HELD_LISTENING;
    held->flow = (struct flow){.protocol = IPPROTO_TCP, .inbound = true, .local_port = held->port};
    flow_name_process(&held->flow, request);
    held->source.ready = accept_one;
    return stream_add_room(held, NETWORK_ACCEPT_WINDOW);
}

void stream_review(struct held *held)
{
    if (held->state != HELD_CONNECTING && held->state != HELD_DONATED)
        return;
    if (held->family == AF_UNIX
            ? host_sockets_still_allow(held)
            : guard_still_allows(held->broker->guard, &held->flow, held->passage))
        return;
    if (held->state == HELD_CONNECTING)
        conclude(held, flow_denial(&held->flow));
    else
        stream_end(held, true);
}
