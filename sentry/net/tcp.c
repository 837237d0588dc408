#include "sentry/net/tcp.h"

#include "sentry/net/host_stream.h"
#include "sentry/net/stream.h"

/* About what Linux's tuning gives a connection on loopback. */
enum { TUNED_SEND_BUFFER = 2626560 };

/* As long as Linux repeats a SYN. */
#define CONNECT_PATIENCE (127 * SECOND)

static void stop_knocking(struct tcp_socket *self)
{
    list_remove(&self->knocking_link);
    timer_stop(&self->connect_timer);
}

void tcp_finish(struct socket *socket, int error)
{
    struct inet_socket *inet = inet_of(socket);
    stop_knocking(tcp_of(socket));
    stream_uncork(socket->incoming);
    if (error)
        socket->error = error;
    socket->state = TCP_CLOSE;
    socket->shutdown = SHUT_BOTH;
    if (!inet->port_chosen)
        inet_release_port(inet);
    socket_wake(socket, SOCKET_CHANGED);
}

static void receive_reset(struct socket *socket)
{
    if (socket && socket->state != TCP_CLOSE)
        tcp_finish(socket, socket->state == TCP_CLOSE_WAIT ? EPIPE : ECONNRESET);
}

static void receive_end(struct socket *socket)
{
    socket->shutdown |= SHUT_RECEIVING;
    if (socket->state == TCP_ESTABLISHED)
        socket->state = TCP_CLOSE_WAIT;
    else
        tcp_finish(socket, 0);
    socket_wake(socket, SOCKET_CHANGED);
}

static void send_end(struct socket *socket)
{
    if (socket->state != TCP_ESTABLISHED && socket->state != TCP_CLOSE_WAIT)
        return;
    socket->outgoing->finished = true;
    stream_uncork(socket->outgoing);
    if (socket->state == TCP_ESTABLISHED)
        socket->state = TCP_FIN_WAIT2;
    else
        tcp_finish(socket, 0);
    if (stream_peer(socket))
        receive_end(stream_peer(socket));
}

static void establish(struct socket *socket)
{
    socket->state = TCP_ESTABLISHED;
    if (!socket->options.send_buffer_chosen)
        OPTION_OF(socket, SO_SNDBUF) =
            MIN(socket->network->settings.tcp_send_buffer[2], TUNED_SEND_BUFFER);
    socket_wake(socket, SOCKET_WRITABLE);
}

static struct tcp_socket *make_child(struct inet_socket *listener)
{
    struct tcp_socket *child = NEW(struct tcp_socket);
    if (!child)
        return NULL;
    struct socket *socket = &child->inet.socket;
    socket_init_child(socket, &listener->socket);
    inet_init(&child->inet);
    socket->options = listener->socket.options;
    return child;
}

static int admit(struct inet_socket *listener, struct inet_socket *client)
{
    struct tcp_socket *child = make_child(listener);
    if (!child)
        return -ENOBUFS;
    struct socket *socket = &child->inet.socket;
    if (stream_connect(&client->socket, socket) < 0) {
        socket_close(socket);
        return -ENOBUFS;
    }
    child->attempt = ATTEMPT_SUCCEEDED;
    child->inet.local = client->remote;
    child->inet.remote = client->local;
    inet_share_port(&child->inet, listener);
    establish(socket);
    establish(&client->socket);
    socket_offer(&listener->socket, socket);
    return 0;
}

static void admit_outsider(struct inet_socket *listener, struct notice *notice)
{
    struct tcp_socket *child = make_child(listener);
    if (!child)
        return;
    struct socket *socket = &child->inet.socket;
    outside_open(socket, notice->message.accepted, tcp_hear);
    if (host_stream_start(socket, notice) < 0) {
        socket_close(socket);
        return;
    }
    child->attempt = ATTEMPT_SUCCEEDED;
    child->inet.local = endpoint_of_network(notice->message.local);
    child->inet.remote = endpoint_of_network(notice->message.peer);
    child->inet.scope = notice->message.interface;
    inet_share_port(&child->inet, listener);
    outside_pass_options(socket, &listener->socket);
    socket_offer(&listener->socket, socket);
}

void tcp_hear(struct socket *socket, struct notice *notice)
{
    if (notice->message.type == NETWORK_ACCEPTED) {
        socket->outside.owed++;
        if (socket->state == TCP_LISTEN)
            admit_outsider(inet_of(socket), notice);
        outside_offer_room(socket);
    } else if (notice->message.type == NETWORK_CONNECTED && socket->state == TCP_SYN_SENT) {
        int result = host_stream_start(socket, notice);
        if (result < 0) {
            outside_close(socket, true);
            tcp_finish(socket, -result);
            return;
        }
        if (notice->message.local.port)
            inet_of(socket)->local = endpoint_of_network(notice->message.local);
        outside_pass_options(socket, socket);
    }
}

static void give_up(struct timer *timer)
{
    struct socket *socket = &CONTAINER_OF(timer, struct tcp_socket, connect_timer)->inet.socket;
    if (socket->network->is_held)
        timer_start(timer, clock_deadline_after(SECOND), give_up);
    else
        tcp_finish(socket, ETIMEDOUT);
}

void tcp_await_room(struct tcp_socket *self, struct tcp_socket *listener, int64_t deadline)
{
    list_append(&listener->knocking, &self->knocking_link);
    timer_start(&self->connect_timer, deadline, give_up);
}

/* The SYN of a socket in TCP_SYN_SENT. */
static void knock(struct tcp_socket *self)
{
    struct inet_socket *inet = &self->inet;
    struct inet_socket *listener =
        inet_find_receiver(&inet->socket.network->tcp, inet->local, inet->remote);
    stop_knocking(self);
    if (listener && socket_backlog_is_full(&listener->socket)) {
        tcp_await_room(self, tcp_of(&listener->socket), clock_deadline_after(CONNECT_PATIENCE));
        return;
    }
    int result = listener ? admit(listener, inet) : -ECONNREFUSED;
    if (result < 0)
        tcp_finish(&inet->socket, -result);
}

static void admit_waiting(struct socket *listener)
{
    struct list *knocking = &tcp_of(listener)->knocking;
    while (!list_is_empty(knocking) && !socket_backlog_is_full(listener))
        knock(LIST_FRONT(knocking, struct tcp_socket, knocking_link));
    outside_offer_room(listener);
}

static void stop_listening(struct socket *listener)
{
    inet_stop_receiving(inet_of(listener));
    outside_close(listener, true);
    while (!list_is_empty(&listener->pending)) {
        struct socket *child = LIST_POP(&listener->pending, struct socket, pending_link);
        child->options.linger = (struct linux_linger){.enabled = true};
        socket_close(child);
    }
    admit_waiting(listener);
}

/* Ends whatever the socket is doing, abruptly, and makes it as good as new. */
static void disconnect(struct socket *socket)
{
    if (socket->state == TCP_LISTEN) {
        stop_listening(socket);
    } else if (socket->state != TCP_CLOSE) {
        receive_reset(stream_peer(socket));
        socket->error = ECONNRESET;
    }
    outside_close(socket, true);
    stop_knocking(tcp_of(socket));
    stream_disconnect(socket);
    inet_disconnect(inet_of(socket));
    tcp_of(socket)->attempt = NO_ATTEMPT;
    socket->state = TCP_CLOSE;
    socket->shutdown = 0;
    socket_wake(socket, SOCKET_CHANGED);
}

static void begin_attempt(struct socket *socket, struct endpoint to)
{
    inet_of(socket)->remote = to;
    socket->error = 0;
    socket->shutdown = 0;
    socket->state = TCP_SYN_SENT;
    tcp_of(socket)->attempt = ATTEMPT_UNREPORTED;
}

/* May block, but not for the peer. */
static int connect_outside(struct socket *socket, struct endpoint to)
{
    struct inet_socket *inet = inet_of(socket);
    if (inet->address_chosen || tree_is_linked(&inet->bound_link))
        TRY(inet_reserve_port(inet));
    if (!outside_exists(&socket->outside))
        outside_open(socket, 0, tcp_hear);
    struct outside_options options;
    struct network_message request = outside_message(socket, NETWORK_CONNECT);
    request.peer = network_endpoint_of(to);
    request.interface = inet->scope;
    begin_attempt(socket, to);
    struct network_message reply;
    int result =
        uplink_call(socket->network, request, outside_options(socket, &options), &reply, NULL);
    if (socket->state != TCP_SYN_SENT)
        return 0;
    if (result == 0) {
        inet->local = endpoint_of_network(reply.local);
    } else if (ip_is_local(to.address)) {
        outside_close(socket, true);
        tcp_finish(socket, ECONNREFUSED);
    } else {
        disconnect(socket);
        socket->error = 0;
        return result;
    }
    return 0;
}

static int start_connecting(struct socket *socket, const struct socket_address *address)
{
    struct inet_socket *inet = inet_of(socket);
    SCOPED_LOCK(&inet->changing);
    /* Another call's connection may have come, and even ended, during the wait for the lock. */
    if (socket->state != TCP_CLOSE || tcp_of(socket)->attempt != NO_ATTEMPT)
        return -EISCONN;
    struct endpoint to;
    struct ip_address from;
    TRY(inet_parse_scoped(inet, socket->family, address, &to));
    if (TRY(inet_route(inet, &to.address, &from)) == ROUTE_OUTSIDE ||
        (socket->network->uplink &&
         !inet_next_receiver(&socket->network->tcp, NULL, inet->local, to)))
        return connect_outside(socket, to);
    if (inet_ensure_port(inet) < 0 || inet_connection_exists(inet, from, to))
        return -EADDRNOTAVAIL;
    inet->local.address = from;
    begin_attempt(socket, to);
    knock(tcp_of(socket));
    return 0;
}

static int report_attempt(struct socket *socket)
{
    if (socket->state != TCP_CLOSE) {
        tcp_of(socket)->attempt = ATTEMPT_SUCCEEDED;
        return 0;
    }
    disconnect(socket);
    return socket_take_error(socket) ?: -ECONNABORTED;
}

static int connect_tcp(struct socket *socket, const struct socket_address *address,
                       int64_t deadline)
{
    if (address->length < sizeof(address->family))
        return -EINVAL;
    if (address->family == AF_UNSPEC) {
        SCOPED_LOCK(&inet_of(socket)->changing);
        disconnect(socket);
        return 0;
    }
    enum attempt earlier = tcp_of(socket)->attempt;
    if (earlier == ATTEMPT_SUCCEEDED)
        return -EISCONN;
    if (earlier == NO_ATTEMPT) {
        TRY(start_connecting(socket, address));
        if (deadline == AT_ONCE)
            return -EINPROGRESS;
    }
    while (socket->state == TCP_SYN_SENT) {
        int result = socket_wait(&socket->changed, POLLOUT, deadline);
        if (result == -EAGAIN)
            return earlier == NO_ATTEMPT ? -EINPROGRESS : -EALREADY;
        TRY(result);
    }
    return report_attempt(socket);
}

static int start_listening(struct socket *socket)
{
    SCOPED_LOCK(&inet_of(socket)->changing);
    if (socket->state == TCP_LISTEN) {
        admit_waiting(socket);
        return outside_listen(socket);
    }
    if (tcp_of(socket)->attempt != NO_ATTEMPT)
        return -EINVAL;
    TRY(inet_reserve_port(inet_of(socket)));
    TRY(inet_start_receiving(inet_of(socket)));
    socket->state = TCP_LISTEN;
    socket->shutdown = 0;
    int result = outside_listen(socket);
    if (result < 0)
        disconnect(socket);
    return result;
}

static int shut_down(struct socket *socket, uint32_t directions)
{
    SCOPED_LOCK(&inet_of(socket)->changing);
    if (host_stream_exists(socket))
        return host_stream_shut_down(socket, directions);
    if (socket->state == TCP_SYN_SENT ||
        (socket->state == TCP_LISTEN && directions & SHUT_RECEIVING))
        disconnect(socket);
    else if (socket->state != TCP_LISTEN) {
        bool connected = socket->state != TCP_CLOSE;
        socket->shutdown |= directions;
        if (directions & SHUT_SENDING)
            send_end(socket);
        socket_wake(socket, SOCKET_CHANGED);
        return connected ? 0 : -ENOTCONN;
    }
    return 0;
}

static void close_tcp(struct socket *socket)
{
    struct linux_linger linger = socket->options.linger;
    bool unread = socket->incoming && stream_visible(socket->incoming);
    bool corked = socket->incoming && socket->incoming->corked;
    bool abrupt = linger.enabled && !linger.seconds;
    if (host_stream_exists(socket)) {
        outside_close(socket, abrupt);
    } else if (!unread && !abrupt) {
        send_end(socket);
        /* What the peer holds back will meet a reset, but only after it has seen the end. */
        if (!corked && socket->state != TCP_LISTEN)
            socket->state = TCP_CLOSE;
    }
    disconnect(socket);
    inet_close(inet_of(socket));
}

/* Whether the socket may send although its peer will take no more. */
static bool is_unheard(const struct socket *socket)
{
    const struct socket *peer = stream_peer(socket);
    if (!socket->outgoing || socket->shutdown & SHUT_SENDING || socket->error)
        return false;
    return !peer || (peer->state == TCP_FIN_WAIT2 && peer->shutdown == SHUT_BOTH);
}

/* The send succeeds, and is answered with a reset. */
static int64_t send_unheard(struct socket *socket, struct uio *io)
{
    size_t length = MIN(io->remaining, (size_t)STREAM_SEGMENT_MAX);
    uio_skip(io, length);
    receive_reset(stream_peer(socket));
    receive_reset(socket);
    return (int64_t)length;
}

static int check_control(struct bytes rest)
{
    struct control control;
    while (TRY(control_next(&rest, &control))) {
        if (control.level == SOL_SOCKET && control.type != SCM_RIGHTS &&
            control.type != SCM_CREDENTIALS)
            return -EINVAL;
    }
    return 0;
}

/* Until the Gofer has connected, it is not known where bytes go. */
static int await_outside(struct socket *socket, int64_t deadline)
{
    while (socket->state == TCP_SYN_SENT && outside_exists(&socket->outside))
        TRY(socket_wait(&socket->changed, POLLOUT, deadline));
    return 0;
}

static int64_t send_tcp(struct socket *socket, struct message *message)
{
    if (message->control_sent.length)
        TRY(check_control(message->control_sent));
    if (message->flags & MSG_FASTOPEN) {
        if (!message->address)
            return -EINVAL;
        if (message->address->family == AF_UNSPEC)
            return -EOPNOTSUPP;
        TRY(connect_tcp(socket, message->address, message->deadline));
    }
    TRY(await_outside(socket, message->deadline));
    if (host_stream_exists(socket))
        return host_stream_send(socket, message);
    if (is_unheard(socket) && message->io->remaining)
        return send_unheard(socket, message->io);
    int64_t sent = TRY(stream_send(socket, message, &(struct ancillary){0}));
    if (sent)
        network_count_traffic(socket->network, (size_t)sent);
    return sent;
}

static int64_t receive_tcp(struct socket *socket, struct message *message)
{
    if (message->flags & MSG_ERRQUEUE)
        return -EAGAIN;
    TRY(await_outside(socket, message->deadline));
    return host_stream_exists(socket) ? host_stream_receive(socket, message)
                                      : stream_receive(socket, message);
}

static const struct socket_ops tcp_ops = {
    .bind = inet_bind,
    .connect = connect_tcp,
    .send = send_tcp,
    .receive = receive_tcp,
    .listen = start_listening,
    .accepted = admit_waiting,
    .shutdown = shut_down,
    .name = inet_name,
    .peer_name = inet_peer_name,
    .set_option = tcp_set_option,
    .get_option = tcp_get_option,
    .measure = stream_measure,
    .poll = stream_poll,
    .close = close_tcp,
};

int tcp_create(struct network *network, int family, struct socket **created)
{
    struct tcp_socket *self = NEW(struct tcp_socket);
    if (!self)
        return -ENOMEM;
    struct socket *socket = &self->inet.socket;
    const struct network_settings *settings = &network->settings;
    socket_init(socket, &tcp_ops, network, family, SOCK_STREAM, IPPROTO_TCP);
    inet_init(&self->inet);
    OPTION_OF(socket, SO_SNDBUF) = settings->tcp_send_buffer[1];
    OPTION_OF(socket, SO_RCVBUF) = settings->tcp_receive_buffer[1];
    OPTION_OF(socket, TCP_KEEPIDLE) = settings->keepalive_idle;
    OPTION_OF(socket, TCP_KEEPINTVL) = settings->keepalive_interval;
    OPTION_OF(socket, TCP_KEEPCNT) = settings->keepalive_probes;
    OPTION_OF(socket, TCP_LINGER2) = settings->fin_timeout;
    *created = socket;
    return 0;
}
