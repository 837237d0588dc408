/*
 * DNS in the proxy: a guest's query, then the flags and records of a resolver's reply. Only an
 * allowed name may go upstream, each query gets one answer, and no private address is learned.
 */
#include <sys/socket.h>
#include <unistd.h>

#include "tests/fuzz/example.h"
#include "tests/fuzz/fuzz.h"

enum { HEADER_BYTES = 12, ID_BYTES = 2, REPLY_BYTES = 8192, DATAGRAM_BYTES = 512 };

static struct proxy proxy;
static int guard, server;

void fuzz_set_up(void)
{
    int ends[2];
    example_pair(SOCK_SEQPACKET, ends);
    CHECK(ends[0] == PROXY_FD_GUARD);
    guard = ends[1];
    server = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {AF_INET, htons(PORT_DNS), {htonl(INADDR_LOOPBACK)}, {0}};
    CHECK(bind(server, (struct sockaddr *)&address, sizeof(address)) == 0);
    example_proxy_init(&proxy);
}

static bool ends_with(struct bytes name, const char *end)
{
    size_t length = strlen(end);
    return name.length >= length &&
           bytes_equal_string(bytes_after(name, name.length - length), end);
}

/* `reply` is the header without its id, and what follows the question. */
static void serve(struct bytes reply)
{
    uint8_t query[DATAGRAM_BYTES], buffer[REPLY_BYTES];
    struct sockaddr_in peer;
    socklen_t size = sizeof(peer);
    ssize_t length = recvfrom(server, query, sizeof(query), 0, (struct sockaddr *)&peer, &size);
    if (length < 0)
        return;
    struct bytes question = bytes_after(bytes_make(query, length), HEADER_BYTES);
    struct bytes name = bytes_up_to(question, bytes_find(question, 0));
    CHECK(ends_with(name, "\1a\7example") || bytes_equal_string(name, "\3key\7example"));
    struct bytes header = bytes_up_to(reply, HEADER_BYTES - ID_BYTES);
    struct writer writer = writer_make(SPAN_OF(buffer));
    write_bytes(&writer, bytes_make(query, ID_BYTES));
    write_bytes(&writer, header);
    write_bytes(&writer, question);
    write_bytes(&writer, bytes_after(reply, header.length));
    sendto(server, buffer, writer.used, 0, (struct sockaddr *)&peer, size);
}

static size_t count_answers(void)
{
    for (size_t count = 0;;) {
        SCOPED_ENVELOPE(envelope);
        if (envelope_receive(guard, &envelope, MSG_DONTWAIT) < 0)
            return count;
        count += envelope.head.kind == ENVELOPE_ANSWER;
        if (envelope.head.kind == ENVELOPE_RESOLVED)
            CHECK(!address_is_private(envelope.head.flow.peer.address));
        else if (envelope.head.flow.protocol == IPPROTO_UDP)
            CHECK(envelope.length <= DATAGRAM_BYTES);
    }
}

void fuzz_one(struct bytes input)
{
    struct reader reader = reader_make(input);
    SCOPED_ENVELOPE(query);
    query.head.flow.protocol = read_u8(&reader) & 1 ? IPPROTO_TCP : IPPROTO_UDP;
    query.length = span_copy(SPAN_OF(query.body), fuzz_read_piece(&reader));
    resolver_take(&proxy, &query);
    static const uint8_t no_such_name[] = {0x81, 0x83, 0, 1, 0, 0, 0, 0, 0, 0};
    uint8_t asked[DATAGRAM_BYTES];
    struct sockaddr_in peer;
    socklen_t size = sizeof(peer);
    ssize_t length =
        recvfrom(server, asked, sizeof(asked), MSG_PEEK, (struct sockaddr *)&peer, &size);
    serve(reader.rest);
    /* The library waits on after a reply that it cannot use. */
    if (length > 0) {
        span_copy(span_after(SPAN_OF(asked), ID_BYTES), BYTES_OF(no_such_name));
        sendto(server, asked, length, 0, (struct sockaddr *)&peer, size);
    }
    while (resolver_tick() >= 0) {
        serve(BYTES_OF(no_such_name));
        loop_turn(&proxy.loop, 1);
    }
    while (recv(server, asked, sizeof(asked), 0) >= 0) {
    }
    CHECK(count_answers() == 1);
}
