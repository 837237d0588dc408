/* The loopback interface as netlink, the ioctls, /proc and /sys show it. */
#include <linux/filter.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <net/if_arp.h>
#include <stdlib.h>

#include "syscall-compat/sockets.h"

#include <linux/inet_diag.h> /* after the C library's own addresses */

struct request {
    struct nlmsghdr header;
    union {
        struct ifinfomsg link;
        struct {
            struct rtmsg route;
            struct rtattr attribute;
            in_addr_t destination;
        };
    };
};

static int route_socket(void)
{
    return MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE));
}

/* Gives the next reply, which is valid until another is asked for. */
static struct nlmsghdr *next_reply(int fd)
{
    static _Alignas(struct nlmsghdr) char buffer[32768];
    static struct nlmsghdr *reply;
    static long left;
    if (reply)
        reply = NLMSG_NEXT(reply, left);
    if (!reply || !NLMSG_OK(reply, left)) {
        left = MUST(recv(fd, buffer, sizeof(buffer), 0));
        reply = (struct nlmsghdr *)buffer;
    }
    EXPECT_EQUAL(reply->nlmsg_seq, 77);
    return reply;
}

static struct nlmsghdr *ask(int fd, int type, int flags, struct request request)
{
    request.header = (struct nlmsghdr){sizeof(request), type, NLM_F_REQUEST | flags, 77, 0};
    if (type != RTM_GETROUTE)
        request.header.nlmsg_len = NLMSG_LENGTH(sizeof(request.link));
    MUST(send(fd, &request, request.header.nlmsg_len, 0));
    return next_reply(fd);
}

static int error_in(struct nlmsghdr *reply)
{
    EXPECT_EQUAL(reply->nlmsg_type, NLMSG_ERROR);
    return -((struct nlmsgerr *)NLMSG_DATA(reply))->error;
}

static void interface_list(void)
{
    enter_private_network();
    EXPECT_EQUAL(if_nametoindex("lo"), 1);
    EXPECT_EQUAL(if_nametoindex("absent"), 0);
    struct ifaddrs *all = NULL;
    MUST(getifaddrs(&all));
    char seen[128] = "";
    for (struct ifaddrs *each = all; each; each = each->ifa_next) {
        if (strcmp(each->ifa_name, "lo") != 0 || each->ifa_addr->sa_family == AF_PACKET)
            continue;
        struct address address, mask;
        memcpy(&address.in6, each->ifa_addr, sizeof(address.in6));
        memcpy(&mask.in6, each->ifa_netmask, sizeof(mask.in6));
        (void)snprintf(seen + strlen(seen), 32, "%.15s/", host_of(address));
        (void)snprintf(seen + strlen(seen), 32, "%.9s ", host_of(mask));
    }
    EXPECT_TEXT(seen, "127.0.0.1/255.0.0.0 ::1/ffff:ffff ");
    freeifaddrs(all);
}

static void netlink_names(void)
{
    enter_private_network();
    struct address unnamed = {sizeof(struct sockaddr_nl), .any.sa_family = AF_NETLINK};
    int first = route_socket();
    MUST(bind_to(first, unnamed));
    struct address name = name_of(first);
    EXPECT_EQUAL(((struct sockaddr_nl *)&name.any)->nl_pid, getpid());
    EXPECT_ERROR(bind_to(route_socket(), name), EADDRINUSE);
    MUST(bind_to(route_socket(), unnamed));
    EXPECT_EQUAL(ask(first, RTM_GETLINK, NLM_F_DUMP, (struct request){0})->nlmsg_pid, getpid());
    EXPECT_ERROR(socket(AF_NETLINK, SOCK_STREAM, NETLINK_ROUTE), ESOCKTNOSUPPORT);
    EXPECT_ERROR(listen(first, 1), EOPNOTSUPP);
}

static void device_events(void)
{
    enter_private_network();
    int fd = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_KOBJECT_UEVENT));
    struct sock_fprog nothing = {1, &(struct sock_filter)BPF_STMT(BPF_RET, 0)};
    MUST(setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &nothing, sizeof(nothing)));
    struct sockaddr_nl name = {.nl_family = AF_NETLINK, .nl_groups = 2};
    MUST(bind(fd, (struct sockaddr *)&name, sizeof(name)));
    EXPECT_ERROR(receive_byte(fd, MSG_DONTWAIT), EAGAIN);
}

static void links(void)
{
    enter_private_network();
    int fd = route_socket();
    struct nlmsghdr *reply = ask(fd, RTM_GETLINK, NLM_F_ACK, (struct request){.link.ifi_index = 1});
    EXPECT_EQUAL(reply->nlmsg_type, RTM_NEWLINK);
    EXPECT_EQUAL(((struct ifinfomsg *)NLMSG_DATA(reply))->ifi_type, ARPHRD_LOOPBACK);
    EXPECT_EQUAL(error_in(next_reply(fd)), 0);
    EXPECT_EQUAL(error_in(ask(fd, RTM_GETLINK, 0, (struct request){.link.ifi_index = 99})), ENODEV);
    EXPECT_EQUAL(error_in(ask(fd, 9998, 0, (struct request){0})), EOPNOTSUPP);
    become_nobody();
    EXPECT_EQUAL(error_in(ask(fd, RTM_NEWLINK, 0, (struct request){.link.ifi_index = 1})), EPERM);
}

static void routes(void)
{
    enter_private_network();
    int fd = route_socket();
    struct request request = {.route = {.rtm_family = AF_INET, .rtm_dst_len = 32},
                              .attribute = {8, RTA_DST}};
    int count = 0;
    for (struct nlmsghdr *reply = ask(fd, RTM_GETROUTE, NLM_F_DUMP, request);
         reply->nlmsg_type != NLMSG_DONE; reply = next_reply(fd), count++)
        EXPECT_EQUAL(((struct rtmsg *)NLMSG_DATA(reply))->rtm_table, RT_TABLE_LOCAL);
    EXPECT_EQUAL(count, 3);
    request.destination = inet_addr("127.0.0.2");
    struct rtmsg *route = NLMSG_DATA(ask(fd, RTM_GETROUTE, 0, request));
    EXPECT_EQUAL(route->rtm_type, RTN_LOCAL);
    request.destination = inet_addr("192.0.2.1");
    EXPECT_EQUAL(error_in(ask(fd, RTM_GETROUTE, 0, request)), ENETUNREACH);
}

static void socket_lists(void)
{
    enter_private_network();
    listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 7000), 1);
    listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 7001), 9);
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 wanted;
        struct rtattr attribute;
        struct inet_diag_bc_op port_at_least[2];
    } request = {
        {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP, 77, 0},
        {.sdiag_family = AF_INET, .sdiag_protocol = IPPROTO_TCP, .idiag_states = 0xfff},
        {12, INET_DIAG_REQ_BYTECODE},
        {{INET_DIAG_BC_S_GE, 8, 12}, {0, 0, 7001}},
    };
    int fd = MUST(socket(AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG));
    MUST(send(fd, &request, sizeof(request), 0));
    struct inet_diag_msg *found = NLMSG_DATA(next_reply(fd));
    EXPECT_EQUAL(ntohs(found->id.idiag_sport), 7001);
    EXPECT_EQUAL(found->idiag_wqueue, 9);
    EXPECT_EQUAL(next_reply(fd)->nlmsg_type, NLMSG_DONE);
}

static void interface_ioctls(void)
{
    enter_private_network();
    int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
    struct ifreq request = {0};
    struct ifconf list = {0};
    MUST(ioctl(fd, SIOCGIFCONF, &list));
    EXPECT_EQUAL(list.ifc_len, sizeof(request));
    list.ifc_req = &request;
    MUST(ioctl(fd, SIOCGIFCONF, &list));
    EXPECT_TEXT(request.ifr_name, "lo");
    struct sockaddr_in *address = (struct sockaddr_in *)&request.ifr_addr;
    EXPECT_TEXT(inet_ntoa(address->sin_addr), "127.0.0.1");
    MUST(ioctl(fd, SIOCGIFNETMASK, &request));
    EXPECT_TEXT(inet_ntoa(address->sin_addr), "255.0.0.0");
    MUST(ioctl(fd, SIOCGIFFLAGS, &request));
    EXPECT_EQUAL(request.ifr_flags, IFF_UP | IFF_LOOPBACK | IFF_RUNNING);
    MUST(ioctl(fd, SIOCGIFMTU, &request));
    EXPECT_EQUAL(request.ifr_mtu, 65536);
    MUST(ioctl(fd, SIOCGIFHWADDR, &request));
    EXPECT_EQUAL(request.ifr_hwaddr.sa_family, ARPHRD_LOOPBACK);
    EXPECT_ERROR(ioctl(fd, SIOCGIFMTU, &(struct ifreq){.ifr_name = "absent"}), ENODEV);
    EXPECT_ERROR(ioctl(fd, SIOCGIFFLAGS, NULL), EFAULT);
    EXPECT_ERROR(ioctl(fd, SIOCATMARK, &request), ENOTTY);
    become_nobody();
    EXPECT_ERROR(ioctl(fd, SIOCSIFFLAGS, &request), EPERM);
}

static long bytes_received(void)
{
    const char *line = strstr(read_file("/proc/net/dev"), " lo:");
    EXPECT(line);
    return strtol(line + strlen(" lo:"), NULL, 10);
}

static void files(void)
{
    enter_private_network();
    long before = bytes_received();
    struct pair pair = tcp_pair();
    send_text(pair.near, "counted");
    EXPECT_TEXT(receive_text(pair.far, 0), "counted");
    EXPECT(bytes_received() >= before + 7);
    EXPECT_TEXT(read_file("/proc/net/if_inet6"),
                "00000000000000000000000000000001 01 80 10 80       lo\n");
    EXPECT_TEXT(read_file("/proc/sys/net/core/somaxconn"), "4096\n");
    EXPECT_TEXT(read_file("/proc/sys/net/ipv4/ip_local_port_range"), "32768\t60999\n");
    EXPECT_TEXT(read_file("/sys/class/net/lo/ifindex"), "1\n");
}

TEST_MAIN(CASE(interface_list), CASE(netlink_names), CASE(device_events), CASE(links), CASE(routes),
          CASE(socket_lists), CASE(interface_ioctls), CASE(files))
