/* Sockets as ss finds them: through sock_diag with its filters, and counted in /proc/net. */
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "syscall-compat/sockets.h"

#include <linux/inet_diag.h> /* after the C library's own addresses */

enum { ALL_STATES = 0xfff };

/* Gives how many sockets are listed; `first` stays valid until the next call. */
static int list(const void *request, size_t length, struct nlmsghdr **first)
{
    static _Alignas(struct nlmsghdr) char replies[16384];
    struct nlmsghdr header = {NLMSG_LENGTH(length), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP,
                              1, 0};
    int fd = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG));
    struct iovec parts[] = {{&header, sizeof(header)}, {(void *)request, length}};
    MUST(writev(fd, parts, 2));
    size_t left = MUST(recv(fd, replies, sizeof(replies), 0));
    MUST(close(fd));
    int count = 0;
    *first = (struct nlmsghdr *)replies;
    for (struct nlmsghdr *each = *first; NLMSG_OK(each, left); each = NLMSG_NEXT(each, left)) {
        EXPECT(each->nlmsg_type != NLMSG_ERROR);
        count += each->nlmsg_type == SOCK_DIAG_BY_FAMILY;
    }
    return count;
}

static void *attribute_of(struct nlmsghdr *reply, size_t fixed_length, int type)
{
    size_t left = NLMSG_PAYLOAD(reply, fixed_length);
    struct rtattr *each = (struct rtattr *)((char *)NLMSG_DATA(reply) + fixed_length);
    while (RTA_OK(each, left) && each->rta_type != type)
        each = RTA_NEXT(each, left);
    EXPECT(RTA_OK(each, left));
    return RTA_DATA(each);
}

/* Counts the TCP sockets that pass one test with this operand. */
static int count_passing(uint8_t code, const void *operand, uint8_t length)
{
    uint8_t size = sizeof(struct inet_diag_bc_op) + length;
    struct {
        struct inet_diag_req_v2 wanted;
        struct rtattr filter;
        struct inet_diag_bc_op test;
        char operand[32];
    } request = {
        .wanted = {.sdiag_family = AF_INET,
                   .sdiag_protocol = IPPROTO_TCP,
                   .idiag_states = ALL_STATES},
        .filter = {RTA_LENGTH(size), INET_DIAG_REQ_BYTECODE},
        .test = {code, size, size + 4},
    };
    memcpy(request.operand, operand, length);
    struct nlmsghdr *first = NULL;
    return list(&request, sizeof(request.wanted) + RTA_LENGTH(size), &first);
}

static int count_by_port(uint8_t code, uint16_t port)
{
    return count_passing(code, &(struct inet_diag_bc_op){.no = port}, 4);
}

static int count_by_host(uint8_t code, const char *host, uint8_t prefix, int port)
{
    uint32_t condition[] = {AF_INET | prefix << 8, port, ip_address(host, 0).in.sin_addr.s_addr};
    return count_passing(code, condition, sizeof(condition));
}

static void tcp_sockets_are_filtered(void)
{
    enter_private_network();
    listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 7001), 1);
    listening_socket(SOCK_STREAM, ip_address("127.0.9.1", 7002), 1);
    EXPECT_EQUAL(count_by_port(INET_DIAG_BC_S_LE, 7001), 1);
    EXPECT_EQUAL(count_by_port(INET_DIAG_BC_D_GE, 1), 0);
    EXPECT_EQUAL(count_by_port(INET_DIAG_BC_D_LE, 0), 2);
    EXPECT_EQUAL(count_by_host(INET_DIAG_BC_S_COND, "127.0.8.0", 21, -1), 1);
    EXPECT_EQUAL(count_by_host(INET_DIAG_BC_S_COND, "127.0.8.0", 20, -1), 2);
    EXPECT_EQUAL(count_by_host(INET_DIAG_BC_S_COND, "127.0.8.0", 20, 7002), 1);
    EXPECT_EQUAL(count_by_host(INET_DIAG_BC_D_COND, "127.0.0.0", 8, -1), 0);
    EXPECT_EQUAL(count_passing(INET_DIAG_BC_AUTO, "", 0), 0);
}

static void unix_sockets_are_described(void)
{
    enter_private_network();
    struct unix_diag_req request = {.sdiag_family = AF_UNIX,
                                    .udiag_states = ALL_STATES,
                                    .udiag_show =
                                        UDIAG_SHOW_NAME | UDIAG_SHOW_PEER | UDIAG_SHOW_RQLEN};
    int server = bound_socket(SOCK_DGRAM, unix_address("@name"));
    struct nlmsghdr *reply = NULL;
    EXPECT_EQUAL(list(&request, sizeof(request), &reply), 1);
    struct unix_diag_msg *found = NLMSG_DATA(reply);
    EXPECT_EQUAL(found->udiag_type, SOCK_DGRAM);
    EXPECT_EQUAL(memcmp(attribute_of(reply, sizeof(*found), UNIX_DIAG_NAME), "\0name", 5), 0);
    MUST(close(server));

    struct pair pair = unix_pair(SOCK_STREAM);
    send_text(pair.near, "abc");
    send_text(pair.far, "def");
    struct stat near, far;
    MUST(fstat(pair.near, &near) | fstat(pair.far, &far));
    EXPECT_EQUAL(list(&request, sizeof(request), &reply), 2);
    uint32_t *peer = attribute_of(reply, sizeof(*found), UNIX_DIAG_PEER);
    EXPECT_EQUAL(found->udiag_ino ^ *peer, (uint32_t)(near.st_ino ^ far.st_ino));
    struct unix_diag_rqlen *queues = attribute_of(reply, sizeof(*found), UNIX_DIAG_RQLEN);
    EXPECT_EQUAL(queues->udiag_rqueue, 3);
}

static void sockets_are_counted(void)
{
    enter_private_network();
    tcp_pair();
    bound_socket(SOCK_DGRAM, ip_address("::1", 0));
    EXPECT(strstr(read_file("/proc/net/sockstat"), "\nTCP: inuse 2 "));
    EXPECT(strstr(read_file("/proc/net/sockstat6"), "TCP6: inuse 0\nUDP6: inuse 1\n"));
    struct sockaddr_nl name = {.nl_family = AF_NETLINK, .nl_pid = 123456789};
    MUST(bind(MUST(socket(AF_NETLINK, SOCK_RAW, 0)), (struct sockaddr *)&name, sizeof(name)));
    EXPECT(strstr(read_file("/proc/net/netlink"), " 0   123456789  00000000 "));
}

TEST_MAIN(CASE(tcp_sockets_are_filtered), CASE(unix_sockets_are_described),
          CASE(sockets_are_counted))
