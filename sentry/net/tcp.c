#include "sentry/net/tcp.h"

#include "sentry/net/stream.h"

/* About what Linux's tuning gives a connection on loopback. */
enum { TUNED_SEND_BUFFER = 2626560 };

/* As long as Linux repeats a SYN. */
#define CONNECT_PATIENCE (127 * SECOND)

/* What connect has been asked for and has told, which lags behind the state. */
enum attempt { NO_ATTEMPT, ATTEMPT_UNREPORTED, ATTEMPT_SUCCEEDED };

struct tcp_socket {
    struct inet_socket inet;
    enum attempt attempt;
    struct list knocking; /* a listener's: those that wait for room in its backlog */
    struct list_link knocking_link;
    struct timer connect_timer;
};

static struct tcp_socket *tcp_of(struct socket *socket)
{
    return CONTAINER_OF(inet_of(socket), struct tcp_socket, inet);
}

static void stop_knocking(struct tcp_socket *self)
{
    list_remove(&self->knocking_link);
    timer_stop(&self->connect_timer);
}

/* The connection is over. What has arrived can still be read. */
static void finish(struct socket *socket, int error)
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
        finish(socket, socket->state == TCP_CLOSE_WAIT ? EPIPE : ECONNRESET);
}

static void receive_end(struct socket *socket)
{
    socket->shutdown |= SHUT_RECEIVING;
    if (socket->state == TCP_ESTABLISHED)
        socket->state = TCP_CLOSE_WAIT;
    else
        finish(socket, 0);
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
        finish(socket, 0);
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

static int admit(struct inet_socket *listener, struct inet_socket *client)
{
    struct tcp_socket *child = NEW(struct tcp_socket);
    if (!child)
        return -ENOBUFS;
    struct socket *socket = &child->inet.socket;
    socket_init_child(socket, &listener->socket);
    inet_init(&child->inet);
    socket->options = listener->socket.options;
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

static void give_up(struct timer *timer)
{
    finish(&CONTAINER_OF(timer, struct tcp_socket, connect_timer)->inet.socket, ETIMEDOUT);
}

/* The SYN of a socket in TCP_SYN_SENT. */
static void knock(struct tcp_socket *self)
{
    struct inet_socket *inet = &self->inet;
    struct inet_socket *listener =
        inet_find_receiver(&inet->socket.network->tcp, inet->local, inet->remote);
    stop_knocking(self);
    if (listener && socket_backlog_is_full(&listener->socket)) {
        list_append(&tcp_of(&listener->socket)->knocking, &self->knocking_link);
        timer_start(&self->connect_timer, clock_deadline_after(CONNECT_PATIENCE), give_up);
        return;
    }
    int result = listener ? admit(listener, inet) : -ECONNREFUSED;
    if (result < 0)
        finish(&inet->socket, -result);
}

static void admit_waiting(struct socket *listener)
{
    struct list *knocking = &tcp_of(listener)->knocking;
    while (!list_is_empty(knocking) && !socket_backlog_is_full(listener))
        knock(LIST_FRONT(knocking, struct tcp_socket, knocking_link));
}

static void stop_listening(struct socket *listener)
{
    inet_stop_receiving(inet_of(listener));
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
    stop_knocking(tcp_of(socket));
    stream_disconnect(socket);
    inet_disconnect(inet_of(socket));
    tcp_of(socket)->attempt = NO_ATTEMPT;
    socket->state = TCP_CLOSE;
    socket->shutdown = 0;
    socket_wake(socket, SOCKET_CHANGED);
}

static int start_connecting(struct socket *socket, const struct socket_address *address)
{
    struct inet_socket *inet = inet_of(socket);
    if (socket->state != TCP_CLOSE)
        return -EISCONN;
    struct endpoint to;
    struct ip_address from;
    TRY(inet_parse_address(socket->family, address, &to));
    TRY(inet_route(inet, &to.address, &from));
    if (inet_ensure_port(inet) < 0 || inet_connection_exists(inet, from, to))
        return -EADDRNOTAVAIL;
    inet->local.address = from;
    inet->remote = to;
    socket->error = 0;
    socket->shutdown = 0;
    socket->state = TCP_SYN_SENT;
    tcp_of(socket)->attempt = ATTEMPT_UNREPORTED;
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
    if (socket->state == TCP_LISTEN) {
        admit_waiting(socket);
        return 0;
    }
    if (tcp_of(socket)->attempt != NO_ATTEMPT)
        return -EINVAL;
    TRY(inet_ensure_port(inet_of(socket)));
    TRY(inet_start_receiving(inet_of(socket)));
    socket->state = TCP_LISTEN;
    socket->shutdown = 0;
    return 0;
}

static int shut_down(struct socket *socket, uint32_t directions)
{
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
    if (!unread && !(linger.enabled && !linger.seconds)) {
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
    if (is_unheard(socket) && message->io->remaining)
        return send_unheard(socket, message->io);
    int64_t sent = TRY(stream_send(socket, message, &(struct ancillary){0}));
    if (sent)
        network_count_traffic(socket->network, (size_t)sent);
    return sent;
}

static int64_t receive_tcp(struct socket *socket, struct message *message)
{
    return message->flags & MSG_ERRQUEUE ? -EAGAIN : stream_receive(socket, message);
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
