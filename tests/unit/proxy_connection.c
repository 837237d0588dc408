/* The proxy's care of connections that the guest or a policy ends, on a loopback of its own. */
#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gofer/net/proxy/proxy.h"
#include "tests/unit/unit.h"

static struct proxy proxy;
static uint8_t block[65536];

/* Gives the proxy's end of a TCP connection, and the server's in `server`. */
static int connect_to_server(int *server)
{
    ck_assert_int_eq(unshare(CLONE_NEWNET), 0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int upstream = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct sockaddr_in address = {AF_INET, htons(7), {htonl(INADDR_LOOPBACK)}, {0}};
    setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){sizeof(block)}, sizeof(int));
    setsockopt(upstream, SOL_SOCKET, SO_SNDBUF, &(int){sizeof(block)}, sizeof(int));
    ck_assert(ioctl(listener, SIOCSIFFLAGS, &loopback) == 0 &&
              bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
              listen(listener, 1) == 0);
    ck_assert(connect(upstream, (struct sockaddr *)&address, sizeof(address)) == 0 ||
              errno == EINPROGRESS);
    *server = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    return upstream;
}

/* The guest writes until all is full, since the server reads nothing, and closes. Gives how much.
 */
static size_t abandon_connection(int *server)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    ck_assert_int_eq(loop_init(&proxy.loop), 0);
    proxy.policy = policy_decode((struct bytes){0});
    audit_init(&proxy.audit, &proxy.loop, -1);
    connection_open(&proxy, &(struct flow){.protocol = IPPROTO_TCP, .peer.port = 7}, ends[1],
                    connect_to_server(server));
    size_t sent = 0;
    for (ssize_t count; (count = write(ends[0], block, sizeof(block))) > 0; sent += count)
        loop_turn(&proxy.loop, 0);
    close(ends[0]);
    while (list_is_empty(&proxy.orphans))
        loop_turn(&proxy.loop, -1);
    return sent;
}

/* Gives how much came, or a negative errno. */
static ssize_t read_to_end(int server)
{
    for (ssize_t total = 0;;) {
        struct pollfd polls[] = {{server, POLLIN, 0}, {proxy.loop.fd, POLLIN, 0}};
        poll(polls, ARRAY_LENGTH(polls), -1);
        loop_turn(&proxy.loop, 0);
        ssize_t count = read(server, block, sizeof(block));
        if (count == 0 || (count < 0 && errno != EAGAIN))
            return count ? -errno : total;
        total += MAX(count, 0);
    }
}

START_TEST(what_is_left_reaches_a_server_that_reads_in_time)
{
    int server = -1;
    int64_t before = loop_now();
    size_t sent = abandon_connection(&server);
    ck_assert_int_gt(connections_tick(&proxy, before + ORPHAN_MILLISECONDS - 1), 0);
    ck_assert_int_eq(read_to_end(server), sent);
    ck_assert(list_is_empty(&proxy.connections));
}

START_TEST(a_server_that_does_not_is_reset)
{
    int server = -1;
    abandon_connection(&server);
    ck_assert_int_eq(connections_tick(&proxy, loop_now() + ORPHAN_MILLISECONDS), -1);
    ck_assert(list_is_empty(&proxy.connections));
    ck_assert_int_eq(read_to_end(server), -ECONNRESET);
}

static void allow_only(const char *pattern)
{
    policy_free(proxy.policy);
    proxy.policy = policy_decode((struct bytes){0});
    policy_add_layer(proxy.policy, false)->has[RULES_ALLOW] = true;
    ck_assert_ptr_null(policy_add(proxy.policy, RULES_ALLOW, (struct rule_words){.text = pattern}));
    connections_review(&proxy);
}

START_TEST(what_passed_unread_by_its_address_ends_under_a_name_rule)
{
    int ends[2];
    int server = -1;
    struct flow flow = {.protocol = IPPROTO_TCP, .peer = {IPV4(192, 0, 2, 1), 443}};
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    ck_assert_int_eq(loop_init(&proxy.loop), 0);
    audit_init(&proxy.audit, &proxy.loop, -1);
    resolved_add(&proxy.resolved, &(struct host_name){"a.example"}, flow.peer.address, 0);
    allow_only("192.0.2.1");
    ck_assert_int_eq(write(ends[0], "\1", 1), 1);
    connection_open(&proxy, &flow, ends[1], connect_to_server(&server));
    allow_only("192.0.2.0/24");
    ck_assert_uint_eq(proxy.connections.length, 1);
    allow_only("a.example");
    ck_assert_uint_eq(proxy.connections.length, 0);
}

UNIT_MAIN("proxy_connection", what_passed_unread_by_its_address_ends_under_a_name_rule,
          what_is_left_reaches_a_server_that_reads_in_time, a_server_that_does_not_is_reset)
