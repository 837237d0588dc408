/* A network Gofer that grants every request. Its streams are socket pairs, and it echoes datagrams.
 */
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sentry/net/uplink.h"
#include "tests/fuzz/sentry/machine.h"
#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"

#define OWN_FOUR IPV4_INITIALIZER(10, 0, 0, 2)
#define OWN_SIX            \
    {                      \
        {                  \
            0xfd, [15] = 2 \
        }                  \
    }
#define FOUR_ANY IPV4_INITIALIZER(0, 0, 0, 0)
#define MAIN_ROUTE .interface = LINK_INDEX, .table = RT_TABLE_MAIN, .type = RTN_UNICAST

enum { LINK_INDEX = 2, OWN_PORT = 40000, STREAMS_KEPT = 3 };

static const struct network_census census = {1, 2, 2};
static const struct network_link only_link = {.index = LINK_INDEX,
                                              .flags = IFF_UP | IFF_RUNNING | IFF_MULTICAST,
                                              .mtu = 1500,
                                              .name = "eth0"};
static const struct network_address addresses[] = {
    {OWN_FOUR, IPV4_INITIALIZER(10, 0, 0, 255), LINK_INDEX, .prefix = 24},
    {OWN_SIX, .interface = LINK_INDEX, .prefix = 64},
};
static const struct network_route routes[] = {
    {FOUR_ANY, IPV4_INITIALIZER(10, 0, 0, 1), FOUR_ANY, MAIN_ROUTE},
    {MAIN_ROUTE},
};

static struct server {
    int ends[2]; /* the Sentry's, then ours; zero before the first run */
    int streams[STREAMS_KEPT];
    size_t streams_made;
    uint64_t accepted;
} server;

/* Each new stream ends the oldest. */
static int make_stream(void)
{
    int *kept = &server.streams[server.streams_made % STREAMS_KEPT];
    if (server.streams_made++ >= STREAMS_KEPT)
        close(*kept);
    return peer_make_stream(kept);
}

static void say(struct network_message message, struct bytes payload, bool with_stream)
{
    static uint8_t storage[sizeof(message) + NETWORK_PAYLOAD_MAX];
    struct writer whole = writer_make(SPAN_OF(storage));
    write_bytes(&whole, BYTES_OF(message));
    write_bytes(&whole, payload);
    peer_distort(&whole, 0);
    int stream = with_stream ? make_stream() : -1;
    peer_send(server.ends[1], writer_bytes(&whole), &stream, with_stream);
}

static void reply(struct network_message request)
{
    uint8_t storage[sizeof(census) + sizeof(only_link) + sizeof(addresses) + sizeof(routes)];
    struct writer description = writer_make(SPAN_OF(storage));
    if (request.type == NETWORK_DESCRIBE) {
        write_bytes(&description, BYTES_OF(census));
        write_bytes(&description, BYTES_OF(only_link));
        write_bytes(&description, BYTES_OF(addresses));
        write_bytes(&description, BYTES_OF(routes));
    }
    request.type = NETWORK_REPLY;
    say(request, writer_bytes(&description), false);
}

static void answer(struct network_message request, struct bytes payload)
{
    if (request.type != NETWORK_BIND)
        request.local =
            (struct network_endpoint){addresses[request.family == AF_INET6].address, OWN_PORT};
    if (request.tag)
        reply(request);
    struct network_message notice = request;
    notice.tag = notice.number = 0;
    if (request.type == NETWORK_UNIX_CONNECT ||
        (request.type == NETWORK_CONNECT && request.protocol == IPPROTO_TCP)) {
        notice.type = NETWORK_CONNECTED;
        say(notice, (struct bytes){0}, true);
    } else if (request.type == NETWORK_LISTEN) {
        notice.type = NETWORK_ACCEPTED;
        notice.peer = (struct network_endpoint){routes[0].gateway, OWN_PORT};
        notice.accepted = NETWORK_FIRST_ACCEPTED + server.accepted++;
        say(notice, (struct bytes){0}, true);
    } else if (request.type == NETWORK_SEND) {
        notice.type = NETWORK_RECEIVED;
        say(notice, bytes_up_to(payload, PAGE_BYTES), false);
    }
}

static void serve(void)
{
    static uint8_t storage[sizeof(struct network_message) + NETWORK_PAYLOAD_MAX];
    for (ssize_t length; (length = recv(server.ends[1], storage, sizeof(storage), 0)) > 0;) {
        struct reader whole = reader_make(bytes_make(storage, (size_t)length));
        struct network_message request;
        read_into(&whole, SPAN_OF(request));
        CHECK(!whole.failed);
        answer(request, whole.rest);
    }
}

static void ignore_loss(void *argument)
{
    (void)argument;
}

static int connect_network(struct machine *machine)
{
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, server.ends) == 0);
    simulation_set_peer(serve);
    return uplink_create(machine->kernel.network, server.ends[0], ignore_loss, NULL);
}

static void tell(struct bytes text, bool with_descriptor)
{
    struct network_message message = {0};
    size_t taken = span_copy(SPAN_OF(message), text);
    say(message, bytes_after(text, taken), with_descriptor);
}

static void disconnect(void)
{
    if (server.ends[1])
        close(server.ends[1]);
    for (size_t index = 0; index < MIN(server.streams_made, (size_t)STREAMS_KEPT); index++)
        close(server.streams[index]);
    server = (struct server){0};
}

const struct surroundings network_peer = {connect_network, tell, disconnect};
