/*
 * A connection through the proxy, from its first byte: the guess at its protocol, the TLS hello and
 * the start of an interception. The first byte chooses the peer, and each piece's first who sends
 * it. On port 443 under a name rule, the server hears nothing until an allowed name has been seen.
 */
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gofer/net/proxy/connection.h"
#include "tests/fuzz/example.h"
#include "tests/fuzz/fuzz.h"

enum { GUEST, SERVER };

static struct proxy proxy;

void fuzz_set_up(void)
{
    example_proxy_init(&proxy);
    SCOPED_TEXT(authority);
    fuzz_write_file("roots", (struct bytes){0});
    CHECK(tls_init(open("roots", O_RDONLY), -1, &authority));
}

static bool drain(int fd)
{
    static uint8_t chunk[SIDE_CHUNK_BYTES];
    bool heard = false;
    while (read(fd, chunk, sizeof(chunk)) > 0)
        heard = true;
    return heard;
}

static bool has_allowed_name(const struct connection *connection)
{
    const char *name = connection->target.name.text;
    return strcmp(name, "a.example") == 0 || strcmp(name, "key.example") == 0;
}

void fuzz_one(struct bytes input)
{
    static const uint16_t ports[] = {PORT_HTTPS, PORT_HTTP, 5432, PORT_HTTP};
    struct reader reader = reader_make(input);
    size_t choice = read_u8(&reader) % ARRAY_LENGTH(ports);
    struct flow flow = {
        .protocol = IPPROTO_TCP,
        .peer = {example_address(choice == 3 ? "127.0.0.3" : "192.0.2.1"), ports[choice]}};
    int ends[2][2];
    example_pair(SOCK_STREAM, ends[GUEST]);
    example_pair(SOCK_STREAM, ends[SERVER]);
    connection_open(&proxy, &flow, ends[GUEST][1], ends[SERVER][1]);
    while (reader.rest.length && !list_is_empty(&proxy.connections)) {
        int sender = ends[read_u8(&reader) & 1][0];
        struct bytes piece = fuzz_read_piece(&reader);
        if (piece.length == 0 || write(sender, piece.data, piece.length) < 0)
            shutdown(sender, SHUT_WR);
        example_settle(&proxy.loop);
        drain(ends[GUEST][0]);
        struct connection *open = LIST_FRONT(&proxy.connections, struct connection, link);
        if (drain(ends[SERVER][0]) && choice == 0 && open)
            CHECK(has_allowed_name(open));
    }
    close(ends[GUEST][0]);
    close(ends[SERVER][0]);
    example_settle(&proxy.loop);
    CHECK(list_is_empty(&proxy.connections));
}
