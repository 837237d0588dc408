/*
 * HTTP in the proxy, plain or intercepted as the first byte says; each piece's first says who sends
 * it. A second parser reads what the server would: every request must be for the allowed host, and
 * carry no key but the proxy's. Once the server has the secret, the guest must not be sent it.
 */
#include <llhttp.h>
#include <strings.h>

#include "gofer/net/proxy/connection.h"
#include "tests/fuzz/example.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/proxy_keeper.h"

struct server {
    llhttp_t parser;
    bool is_intercepted;
    bool has_secret;
    struct text name, value;
    size_t hosts, keys;
};

static struct proxy proxy;
static SSL *any_tls;

void fuzz_set_up(void)
{
    example_proxy_init(&proxy);
    CHECK(tls_init(-1, -1, NULL));
    static struct hello hello;
    any_tls = tls_await_hello(-1, &hello);
}

static int on_name(llhttp_t *parser, const char *data, size_t length)
{
    text_append(&((struct server *)parser->data)->name, bytes_make(data, length));
    return 0;
}

static int on_value(llhttp_t *parser, const char *data, size_t length)
{
    text_append(&((struct server *)parser->data)->value, bytes_make(data, length));
    return 0;
}

static int on_field_end(llhttp_t *parser)
{
    struct server *server = parser->data;
    const char *name = server->name.data ?: "";
    const char *value = server->value.data ?: "";
    const char *host = server->is_intercepted ? "key.example" : "a.example";
    if (strcasecmp(name, "Host") == 0) {
        CHECK(strncasecmp(value, host, strlen(host)) == 0 && strchr(".:", value[strlen(host)]));
        server->hosts++;
    } else if (server->is_intercepted && strcasecmp(name, "X-Key") == 0) {
        CHECK(strcmp(value, TEST_SECRET) == 0);
        server->has_secret = ++server->keys;
    }
    text_free(&server->name);
    text_free(&server->value);
    return 0;
}

static int on_head(llhttp_t *parser)
{
    struct server *server = parser->data;
    CHECK(server->hosts == 1 && server->keys == server->is_intercepted);
    server->hosts = server->keys = 0;
    parser->upgrade = false;
    return 0;
}

static void deliver(struct connection *connection, struct server *server)
{
    struct text *to_guest = &connection->guest.output;
    struct text *to_server = &connection->server.output;
    CHECK(!server->has_secret || !to_guest->length ||
          !memmem(to_guest->data, to_guest->length, TEST_SECRET, strlen(TEST_SECRET)));
    CHECK(!to_server->length ||
          llhttp_execute(&server->parser, to_server->data, to_server->length) == HPE_OK);
    text_free(to_guest);
    text_free(to_server);
}

static void exchange(struct connection *connection, struct reader *input, struct server *server)
{
    while (input->rest.length && connection->stage == STAGE_HTTP) {
        struct side *sender = read_u8(input) & 1 ? &connection->server : &connection->guest;
        struct bytes piece = fuzz_read_piece(input);
        sender->ended |= piece.length == 0;
        if (!sender->ended)
            text_append(&sender->input, piece);
        while (connection->stage == STAGE_HTTP && http_advance(connection->http))
            deliver(connection, server);
    }
}

void fuzz_one(struct bytes input)
{
    static const llhttp_settings_t settings = {.on_header_field = on_name,
                                               .on_header_value = on_value,
                                               .on_header_value_complete = on_field_end,
                                               .on_headers_complete = on_head};
    struct reader reader = reader_make(input);
    struct server server = {.is_intercepted = read_u8(&reader) & 1};
    llhttp_init(&server.parser, HTTP_REQUEST, &settings);
    server.parser.data = &server;
    struct endpoint peer = {example_address("192.0.2.1"),
                            server.is_intercepted ? PORT_HTTPS : PORT_HTTP};
    struct connection connection = {
        .proxy = &proxy,
        .stage = STAGE_HTTP,
        .server.tls = server.is_intercepted ? any_tls : NULL,
        .hello.name = {"key.example"},
        .target = {.protocol = IPPROTO_TCP, .has_address = true, .peer = peer}};
    connection.http = http_create(&connection);
    exchange(&connection, &reader, &server);
    http_free(connection.http);
    struct text *texts[] = {&connection.guest.input, &connection.server.input, &server.name,
                            &server.value};
    for (size_t index = 0; index < ARRAY_LENGTH(texts); index++)
        text_free(texts[index]);
}
