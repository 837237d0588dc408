/*
 * The network Gofer under a policy, with a hostile Sentry's requests as the pieces. No request, and
 * nothing written to a donated socket, may reach the servers at an address that the policy denies.
 */
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gofer/net/broker.h"
#include "tests/fuzz/example.h"
#include "tests/fuzz/fuzz.h"

/* Beyond the requests, a piece of this type changes the policy: `number` says to which. */
enum { NEW_POLICY = 100 };
enum { SERVER_PORT = 7, SOCKETS_MAX = 64, EXPORT = 2000000000 };

static struct broker broker;
static int sentry, orders, proxy, audit;
static int allowed_listener;
static struct pollfd denied[2];

static int serve_at(const char *address, int protocol)
{
    struct host_address place;
    host_address_make(AF_INET, (struct endpoint){example_address(address), SERVER_PORT}, 0, &place);
    int fd = host_socket_open(AF_INET, protocol);
    CHECK(bind(fd, &place.any, place.length) == 0);
    CHECK(protocol == IPPROTO_UDP || listen(fd, SOCKETS_MAX) == 0);
    return fd;
}

/* Gives the Gofer's end. */
static int link_to(int *ours)
{
    int ends[2];
    example_pair(SOCK_SEQPACKET, ends);
    *ours = ends[0];
    return ends[1];
}

void fuzz_set_up(void)
{
    /* No folder has that number, so a Unix socket's path is checked but leads nowhere. */
    static const struct socket_mount mount = {.export = EXPORT, .destination = "/run/"};
    static const char *const masked[] = {"/run/masked", NULL};
    static struct network_gofer_config config = {
        .mounts = &mount, .mount_count = 1, .masked_paths = masked};
    config.link = link_to(&sentry);
    struct guard_config guard = {
        .orders = link_to(&orders), .audit = link_to(&audit), .proxy = link_to(&proxy)};
    broker.config = &config;
    broker.sockets_max = SOCKETS_MAX;
    broker.owner = (struct guard_owner){&broker.loop, datagrams_answer, held_review_all};
    CHECK(loop_init(&broker.loop) == 0 && link_start(&broker) == 0 &&
          topology_start(&broker) == 0 && guard_create(&guard, &broker.owner, &broker.guard) == 0);
    allowed_listener = serve_at("127.0.0.3", IPPROTO_TCP);
    denied[0] = (struct pollfd){serve_at("127.0.0.2", IPPROTO_TCP), POLLIN, 0};
    denied[1] = (struct pollfd){serve_at("127.0.0.2", IPPROTO_UDP), POLLIN, 0};
}

static void set_policy(bool allows_nothing)
{
    SCOPED_TEXT(encoded);
    example_policy_encode(&encoded);
    if (allows_nothing)
        policy_encode_layer(
            &(struct policy_layer){.has = {[RULES_ALLOW] = true, [RULES_INGRESS] = true}},
            &encoded);
    int file = memfd_create("policy", MFD_CLOEXEC);
    struct envelope_head head = {.kind = ENVELOPE_POLICY, .token = encoded.length};
    CHECK(write(file, encoded.data, encoded.length) > 0 &&
          envelope_send(orders, &head, (struct bytes){0}, (int[]){file, -1}, 0) == 0);
    close(file);
}

/* Takes what the Gofer has sent. Each donated socket gets `payload`, and each query is echoed. */
static bool hear(int link, struct bytes payload)
{
    SCOPED_ENVELOPE(envelope);
    if (envelope_receive(link, &envelope, MSG_DONTWAIT) < 0)
        return false;
    if (link == sentry && envelope.descriptors[0] >= 0)
        send(envelope.descriptors[0], payload.data, payload.length, MSG_DONTWAIT);
    if (link == proxy && envelope.head.kind == ENVELOPE_QUERY) {
        envelope.head.kind = ENVELOPE_ANSWER;
        envelope_send(proxy, &envelope.head, envelope_body(&envelope), NULL, MSG_DONTWAIT);
    }
    return true;
}

static void settle(struct bytes payload)
{
    do
        example_settle(&broker.loop);
    while (hear(sentry, payload) || hear(proxy, payload) || hear(audit, payload));
}

void fuzz_one(struct bytes input)
{
    struct reader reader = reader_make(input);
    struct bytes payload = fuzz_read_piece(&reader);
    set_policy(false);
    settle(payload);
    for (int result = 0; reader.rest.length && result != -EPROTO; settle(payload)) {
        struct request request = {0};
        read_into(&reader, SPAN_OF(request.message));
        request.payload = fuzz_read_piece(&reader);
        if (request.message.type == NEW_POLICY)
            set_policy(request.message.number);
        else
            result = request_serve(&broker, &request);
    }
    TREE_FOR_EACH (struct held, held, &broker.sockets, link)
        held_destroy(held, true);
    settle(payload);
    broker.accepted_count = 0;
    for (int fd; (fd = accept4(allowed_listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(fd);
    CHECK(poll(denied, ARRAY_LENGTH(denied), 0) == 0);
}
