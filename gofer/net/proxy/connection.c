/* Tells TLS and HTTP from other protocols, checks the name that they use, and moves the bytes. */
#include "gofer/net/proxy/connection.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "gofer/net/proxy/first_line.h"
#include "platform/base/heap.h"

enum { ROUNDS_PER_EVENT = 16 };

static struct decision decide_again(struct connection *connection)
{
    struct proxy *proxy = connection->proxy;
    struct host_name name;
    if (connection->target.name.text[0])
        return policy_decide(proxy->policy, &connection->target);
    return resolved_decide(&proxy->resolved, proxy->policy, &connection->flow,
                           RESOLVED_ALREADY_OPEN, &name);
}

static void connection_close(struct connection *connection)
{
    audit_note_close(&connection->proxy->audit, &connection->flow, connection->target.name.text,
                     decide_again(connection).rule, connection->server.carried,
                     connection->guest.carried);
    http_free(connection->http);
    SSL_free(connection->greeter);
    side_close(&connection->guest, &connection->proxy->loop);
    side_close(&connection->server, &connection->proxy->loop);
    list_remove(&connection->link);
    list_remove(&connection->orphan_link);
    heap_free(connection);
}

static void note_denial(struct connection *connection, const struct decision *decision)
{
    audit_note(&connection->proxy->audit, AUDIT_CONNECT, &connection->flow,
               connection->target.name.text, decision, NULL);
}

void connection_note_refusal(struct connection *connection, const char *reason)
{
    note_denial(connection, &(struct decision){.reason = reason});
}

struct decision connection_decide(struct connection *connection, const struct host_name *name)
{
    struct target *target = &connection->target;
    if (strcmp(target->name.text, name->text) != 0 || target->is_claimed)
        target->is_claimed =
            !resolved_has(&connection->proxy->resolved, name, target->peer.address);
    target->name = *name;
    struct decision decision = policy_decide(connection->proxy->policy, target);
    if (!decision.allowed && !decision.rule && target->is_claimed)
        decision.reason = name->text[0] ? "the name is not an allowed one of that address"
                                        : "it gives no valid host name";
    if (!decision.allowed)
        note_denial(connection, &decision);
    return decision;
}

/* Then the proxy only looks out for denied names, and lets through what it cannot read. */
static bool is_allowed_by_address(const struct connection *connection)
{
    struct target bare = connection->target;
    bare.name = (struct host_name){""};
    return policy_decide(connection->proxy->policy, &bare).allowed;
}

static void refuse(struct connection *connection, const char *reason)
{
    static const uint8_t access_denied[] = {21, 3, 3, 0, 2, 2, 49};
    if (reason)
        connection_note_refusal(connection, reason);
    if (connection->greeter)
        text_append(&connection->guest.output, BYTES_OF(access_denied));
    connection->stage = STAGE_CLOSING;
}

static void begin_http(struct connection *connection)
{
    connection->http = http_create(connection);
    connection->stage = connection->http ? STAGE_HTTP : STAGE_CLOSING;
}

static bool pass_input(struct side *from, struct side *to)
{
    size_t length = from->input.length;
    if (length) {
        text_append(&to->output, text_bytes(&from->input));
        side_consume(from, length);
    }
    return length;
}

static void begin_opaque(struct connection *connection)
{
    side_consume(&connection->guest, connection->examined);
    connection->needs_address_rule = is_allowed_by_address(connection);
    connection->stage = STAGE_OPAQUE;
}

static void begin_tunnel(struct connection *connection, const struct host_name *name)
{
    if (connection_decide(connection, name).allowed)
        begin_opaque(connection);
    else
        refuse(connection, NULL);
}

/* Off the web's ports an unfinished line goes ahead, as its protocol may be waiting for a reply. */
static bool examine_first_line(struct connection *connection)
{
    struct bytes input = text_bytes(&connection->guest.input);
    if (input.length == connection->examined)
        return false;
    if (starts_tls_record(input) &&
        (input.data[0] == SSL3_RT_HANDSHAKE || !is_allowed_by_address(connection))) {
        connection->greeter = tls_await_hello(connection->guest.source.fd, &connection->hello);
        connection->stage = connection->greeter ? STAGE_HELLO : STAGE_CLOSING;
        return true;
    }
    enum guess guess = guess_protocol(input);
    uint16_t port = connection->flow.peer.port;
    bool is_lenient = is_allowed_by_address(connection);
    bool is_web = (port == PORT_HTTP || port == PORT_HTTPS) && !is_lenient;
    struct host_name name;
    if (guess == GUESS_NOT_YET && is_web)
        return false;
    if (guess == GUESS_HTTP && is_lenient && starts_tunnel(input, &name)) {
        begin_tunnel(connection, &name);
    } else if (guess == GUESS_HTTP) {
        begin_http(connection);
    } else if (guess == GUESS_NOT_YET) {
        text_append(&connection->server.output, bytes_after(input, connection->examined));
        connection->examined = input.length;
    } else if (is_web) {
        refuse(connection, "only HTTP and TLS may use ports 80 and 443");
    } else {
        begin_opaque(connection);
    }
    return true;
}

static void judge_hello(struct connection *connection)
{
    struct decision decision = connection_decide(connection, &connection->hello.name);
    if (!decision.allowed) {
        refuse(connection, NULL);
    } else if (decision.intercepted) {
        side_consume(&connection->guest, connection->guest.input.length);
        connection->examined = 0;
        connection->server.tls = tls_connect(connection->server.source.fd, &connection->hello.name);
        connection->stage = connection->server.tls ? STAGE_SERVER_HANDSHAKE : STAGE_CLOSING;
    } else if (connection->hello.is_encrypted && !is_allowed_by_address(connection)) {
        refuse(connection, "an encrypted ClientHello hides the name; list the host under inspect");
    } else {
        SSL_free(MOVE(connection->greeter));
        connection->needs_address_rule =
            connection->hello.is_encrypted || !connection->hello.name.text[0];
        connection->stage = STAGE_OPAQUE;
    }
}

static bool examine_hello(struct connection *connection)
{
    struct bytes input = text_bytes(&connection->guest.input);
    if (input.length == connection->examined)
        return false;
    bool is_sound = tls_read_hello(connection->greeter, bytes_after(input, connection->examined));
    connection->examined = input.length;
    if (connection->hello.is_complete)
        judge_hello(connection);
    else if (!is_sound || input.length >= SIDE_CHUNK_BYTES)
        refuse(connection, "its ClientHello is malformed or too long");
    return true;
}

/* The guest's handshake starts only once the server has proved its name. */
static bool shake_hands(struct connection *connection)
{
    bool is_server = connection->stage == STAGE_SERVER_HANDSHAKE;
    struct side *side = is_server ? &connection->server : &connection->guest;
    if (!side_shake_hands(side))
        return false;
    if (side->ended) {
        long result = SSL_get_verify_result(side->tls);
        refuse(connection, !is_server            ? "the guest's TLS handshake failed"
                           : result == X509_V_OK ? "the server's TLS handshake failed"
                                                 : X509_verify_cert_error_string(result));
    } else if (is_server) {
        connection->guest.tls = MOVE(connection->greeter);
        bool accepted = tls_accept(connection->guest.tls, connection->guest.source.fd);
        connection->stage = accepted ? STAGE_GUEST_HANDSHAKE : STAGE_CLOSING;
    } else {
        begin_http(connection);
    }
    return true;
}

static bool take_in(const struct connection *connection, struct side *from, struct side *to)
{
    if (from->ended || !side_is_drained(to) || from->input.length >= SIDE_CHUNK_BYTES)
        return false;
    if (to->is_shut) {
        from->ended = true;
        return true;
    }
    bool is_plain = connection->stage == STAGE_OPAQUE && !from->tls && from->input.length == 0;
    return is_plain ? side_splice(from, to) : side_read(from);
}

static bool pass_end(struct side *from, struct side *to)
{
    if (!from->ended || to->is_shut || !side_is_drained(to))
        return false;
    side_shut(to, !from->is_cut);
    return true;
}

static bool advance(struct connection *connection)
{
    struct side *guest = &connection->guest;
    struct side *server = &connection->server;
    if (connection->stage == STAGE_CLOSING)
        return side_flush(guest);
    if (connection->stage == STAGE_SERVER_HANDSHAKE || connection->stage == STAGE_GUEST_HANDSHAKE)
        return shake_hands(connection);
    bool moved = take_in(connection, guest, server);
    moved |= take_in(connection, server, guest);
    if (connection->stage == STAGE_HTTP) {
        moved |= http_advance(connection->http);
    } else {
        moved |= pass_input(server, guest);
        moved |= connection->stage == STAGE_FIRST_LINE ? examine_first_line(connection)
                 : connection->stage == STAGE_HELLO    ? examine_hello(connection)
                                                       : pass_input(guest, server);
    }
    if (guest->input.failed || guest->output.failed || server->input.failed ||
        server->output.failed) {
        text_free(&guest->output);
        connection->stage = STAGE_CLOSING;
        return true;
    }
    moved |= side_flush(server);
    moved |= side_flush(guest);
    if (moved)
        return true;
    bool holds_request = connection->stage == STAGE_HTTP && guest->input.length;
    return pass_end(server, guest) || (!holds_request && pass_end(guest, server));
}

static bool is_over(struct connection *connection)
{
    struct side *guest = &connection->guest;
    if (connection->stage == STAGE_CLOSING && side_is_drained(guest)) {
        side_shut(guest, !connection->server.is_cut);
        return true;
    }
    if (connection->stage == STAGE_SERVER_HANDSHAKE)
        return connection->guest_is_gone;
    return connection->server.is_shut && (guest->is_shut || connection->guest_is_gone);
}

/* A side that waits for nothing is left out of the loop, which would keep reporting a hang-up. */
static int watch(struct connection *connection, struct side *side)
{
    bool awaits_hang_up = side == &connection->guest && !connection->guest_is_gone;
    if (side->wanted || awaits_hang_up)
        return loop_watch(&connection->proxy->loop, &side->source, side->wanted);
    loop_forget(&connection->proxy->loop, &side->source);
    return 0;
}

static void pump(struct connection *connection)
{
    bool moved = true;
    for (int round = 0; moved && round < ROUNDS_PER_EVENT; round++) {
        connection->guest.wanted = connection->server.wanted = 0;
        moved = advance(connection);
    }
    if (moved)
        connection->guest.wanted = connection->server.wanted = EPOLLIN | EPOLLOUT;
    if (is_over(connection) || watch(connection, &connection->guest) < 0 ||
        watch(connection, &connection->server) < 0)
        connection_close(connection);
}

static void guest_ready(struct source *source, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(source, struct connection, guest.source);
    if (events & (EPOLLHUP | EPOLLERR) && !connection->guest_is_gone) {
        connection->guest_is_gone = true;
        connection->deadline = loop_now() + ORPHAN_MILLISECONDS;
        list_append(&connection->proxy->orphans, &connection->orphan_link);
    }
    side_notice(&connection->guest, events);
    pump(connection);
}

static void server_ready(struct source *source, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(source, struct connection, server.source);
    side_notice(&connection->server, events);
    pump(connection);
}

void connection_open(struct proxy *proxy, const struct flow *flow, int guest, int upstream)
{
    struct connection *connection = NEW(struct connection);
    if (!connection) {
        close(guest);
        close(upstream);
        return;
    }
    *connection = (struct connection){
        .proxy = proxy,
        .flow = *flow,
        .guest = {.source = {.ready = guest_ready, .fd = guest}},
        .server = {.source = {.ready = server_ready, .fd = upstream}},
        .target = {.protocol = IPPROTO_TCP, .has_address = true, .peer = flow->peer}};
    setsockopt(upstream, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    list_append(&proxy->connections, &connection->link);
    pump(connection);
}

int connections_tick(struct proxy *proxy, int64_t now)
{
    LIST_FOR_EACH (struct connection, connection, &proxy->orphans, orphan_link) {
        int64_t left = connection->deadline - now;
        if (left > 0)
            return (int)left;
        struct linger reset = {.l_onoff = true};
        setsockopt(connection->server.source.fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset));
        connection_close(connection);
    }
    return -1;
}

void connections_review(struct proxy *proxy)
{
    LIST_FOR_EACH (struct connection, connection, &proxy->connections, link) {
        struct decision decision = decide_again(connection);
        bool is_unseen_tls = connection->hello.is_complete && !connection->server.tls;
        bool is_unchecked = connection->needs_address_rule && !is_allowed_by_address(connection);
        if (decision.allowed && !is_unchecked && !(decision.intercepted && is_unseen_tls))
            continue;
        connection_note_refusal(connection, "the new policy does not let it continue");
        connection_close(connection);
    }
}

void connections_close_all(struct proxy *proxy)
{
    LIST_FOR_EACH (struct connection, connection, &proxy->connections, link)
        connection_close(connection);
}
