/* UDP on loopback. */
#include <netinet/udp.h>
#include <sys/time.h>
#include <time.h>

#include <linux/errqueue.h> /* needs struct timespec */

#include "syscall-compat/sockets.h"

static int udp_socket(int family)
{
    return MUST(socket(family, SOCK_DGRAM, 0));
}

static void datagrams(void)
{
    enter_private_network();
    int server = bound_socket(SOCK_DGRAM, ip_address("0.0.0.0", 7000));
    int client = udp_socket(AF_INET);
    EXPECT_EQUAL(events_of(client), POLLOUT);
    EXPECT_ERROR(send(client, "x", 1, 0), EDESTADDRREQ);
    EXPECT_ERROR(send_to(client, "x", ip_address("127.0.0.1", 0)), EINVAL);
    EXPECT_ERROR(send_to(client, "x", ip_address("192.0.2.1", 7000)), ENETUNREACH);
    MUST(send_to(client, "first", ip_address("127.0.0.9", 7000)));
    MUST(send_to(client, "", ip_address("127.0.0.1", 7000)));
    await_events(server, POLLIN);
    EXPECT_EQUAL(ioctl_value(server, FIONREAD), 5);
    EXPECT_EQUAL(receive_byte(server, MSG_PEEK | MSG_TRUNC), 5);
    struct received message;
    receive_message(server, &message, 0, 0);
    EXPECT_TEXT(message.text, "first");
    EXPECT_TEXT(host_of(message.from), "127.0.0.1");
    EXPECT_EQUAL(port_of(message.from), port_of(name_of(client)));
    EXPECT_TEXT(host_of(name_of(client)), "0.0.0.0");
    EXPECT_EQUAL(receive_byte(server, 0), 0);

    static char largest[65508];
    MUST(connect_to(client, ip_address("127.0.0.1", 7000)));
    EXPECT_ERROR(send(client, largest, 65508, 0), EMSGSIZE);
    EXPECT_EQUAL(send(client, largest, 65507, 0), 65507);
    EXPECT_EQUAL(receive_byte(server, MSG_TRUNC), 65507);
    EXPECT(strstr(read_file("/proc/net/udp"), ": 00000000:1B58 00000000:0000 07 "));
}

static void connecting(void)
{
    enter_private_network();
    int fd = connected_socket(SOCK_DGRAM, ip_address("127.0.0.1", 7000));
    EXPECT_TEXT(host_of(name_of(fd)), "127.0.0.1");
    MUST(send_to(udp_socket(AF_INET), "stranger", name_of(fd)));
    MUST(send_to(bound_socket(SOCK_DGRAM, peer_of(fd)), "peer", name_of(fd)));
    EXPECT_TEXT(receive_text(fd, 0), "peer");
    MUST(disconnect(fd));
    EXPECT_TEXT(host_of(name_of(fd)), "0.0.0.0");
    EXPECT_EQUAL(port_of(name_of(fd)), 0);
    EXPECT_ERROR(shutdown(fd, SHUT_RD), ENOTCONN);
    EXPECT_EQUAL(receive_byte(fd, 0), 0);
    EXPECT_ERROR(connect_to(fd, ip_address("192.0.2.1", 53)), ENETUNREACH);
}

static void refusal(void)
{
    enter_private_network();
    struct address nobody = ip_address("127.0.0.1", 7000);
    int fd = udp_socket(AF_INET);
    MUST(send_to(fd, "x", nobody));
    EXPECT_EQUAL(events_of(fd), POLLOUT);
    MUST(connect_to(fd, nobody));
    send_text(fd, "x");
    EXPECT_ERROR(receive_byte(fd, 0), ECONNREFUSED);
    send_text(fd, "x");
    await_events(fd, POLLERR);
    EXPECT_ERROR(send(fd, "x", 1, 0), ECONNREFUSED);
    EXPECT_EQUAL(events_of(fd), POLLOUT);
}

static void error_queue(void)
{
    enter_private_network();
    int fd = udp_socket(AF_INET);
    MUST(set_option(fd, SOL_IP, IP_RECVERR, 1));
    EXPECT_ERROR(receive_byte(fd, MSG_ERRQUEUE), EAGAIN);
    MUST(send_to(fd, "lost", ip_address("127.0.0.1", 7000)));
    await_events(fd, POLLERR);
    struct received message;
    receive_message(fd, &message, 128, MSG_ERRQUEUE);
    EXPECT_TEXT(message.text, "lost");
    EXPECT_EQUAL(port_of(message.from), 7000);
    EXPECT_EQUAL(message.header.msg_flags, MSG_ERRQUEUE);
    struct sock_extended_err *error = control_data(&message, SOL_IP, IP_RECVERR, 32);
    EXPECT_EQUAL(error->ee_errno, ECONNREFUSED);
    EXPECT_EQUAL(error->ee_origin, SO_EE_ORIGIN_ICMP);
    EXPECT_EQUAL(events_of(fd), POLLOUT);
}

static void dual_stack(void)
{
    enter_private_network();
    int server = bound_socket(SOCK_DGRAM, ip_address("::", 7000));
    int old = udp_socket(AF_INET);
    MUST(send_to(old, "four", ip_address("127.0.0.1", 7000)));
    struct received message;
    receive_message(server, &message, 0, 0);
    EXPECT_TEXT(host_of(message.from), "::ffff:127.0.0.1");
    MUST(send_to(server, "mapped", message.from));
    EXPECT_TEXT(receive_text(old, 0), "mapped");
    MUST(send_to(server, "plain", ip_address("127.0.0.1", port_of(message.from))));
    EXPECT_TEXT(receive_text(old, 0), "plain");
    MUST(set_option(server, SOL_IPV6, IPV6_RECVPKTINFO, 1));
    MUST(set_option(server, SOL_IPV6, IPV6_RECVHOPLIMIT, 1));
    MUST(set_option(server, SOL_IPV6, IPV6_RECVTCLASS, 1));
    int client = connected_socket(SOCK_DGRAM, ip_address("::1", 7000));
    MUST(send_control(client, "six", SOL_IPV6, IPV6_TCLASS, &(int){32}, sizeof(int)));
    receive_message(server, &message, 256, 0);
    EXPECT_TEXT(host_of(message.from), "::1");
    struct in6_pktinfo *arrival = control_data(&message, SOL_IPV6, IPV6_PKTINFO, sizeof(*arrival));
    EXPECT(IN6_IS_ADDR_LOOPBACK(&arrival->ipi6_addr));
    EXPECT_EQUAL(*(int *)control_data(&message, SOL_IPV6, IPV6_HOPLIMIT, sizeof(int)), 64);
    EXPECT_EQUAL(*(int *)control_data(&message, SOL_IPV6, IPV6_TCLASS, sizeof(int)), 32);
}

static void packet_information(void)
{
    enter_private_network();
    int server = bound_socket(SOCK_DGRAM, ip_address("0.0.0.0", 7000));
    MUST(set_option(server, SOL_IP, IP_PKTINFO, 1));
    MUST(set_option(server, SOL_IP, IP_RECVTTL, 1));
    MUST(set_option(server, SOL_IP, IP_RECVTOS, 1));
    MUST(set_option(server, SOL_SOCKET, SO_TIMESTAMP, 1));
    int client = connected_socket(SOCK_DGRAM, ip_address("127.0.0.5", 7000));
    MUST(set_option(client, SOL_IP, IP_TTL, 9));
    MUST(set_option(client, SOL_IP, IP_TOS, 16));
    struct in_pktinfo source = {.ipi_spec_dst.s_addr = inet_addr("127.0.0.6")};
    struct timeval before;
    MUST(gettimeofday(&before, NULL));
    MUST(send_control(client, "x", SOL_IP, IP_PKTINFO, &source, sizeof(source)));
    struct received message;
    receive_message(server, &message, 256, 0);
    EXPECT_TEXT(host_of(message.from), "127.0.0.6");
    struct in_pktinfo *arrival = control_data(&message, SOL_IP, IP_PKTINFO, sizeof(*arrival));
    EXPECT_EQUAL(arrival->ipi_ifindex, 1);
    EXPECT_TEXT(inet_ntoa(arrival->ipi_addr), "127.0.0.5");
    EXPECT_EQUAL(*(int *)control_data(&message, SOL_IP, IP_TTL, sizeof(int)), 9);
    EXPECT_EQUAL(*(char *)control_data(&message, SOL_IP, IP_TOS, 1), 16);
    struct timeval *stamp = control_data(&message, SOL_SOCKET, SCM_TIMESTAMP, sizeof(*stamp));
    EXPECT(stamp->tv_sec >= before.tv_sec);
}

static void sharing_a_port(void)
{
    enter_private_network();
    int fds[2];
    for (size_t index = 0; index < 2; index++) {
        fds[index] = udp_socket(AF_INET);
        MUST(set_option(fds[index], SOL_SOCKET, SO_REUSEADDR, 1));
        MUST(bind_to(fds[index], ip_address("0.0.0.0", 7000)));
    }
    int client = udp_socket(AF_INET);
    EXPECT_ERROR(bind_to(client, ip_address("127.0.0.1", 7000)), EADDRINUSE);
    MUST(send_to(client, "newest", ip_address("127.0.0.1", 7000)));
    EXPECT_TEXT(receive_text(fds[1], 0), "newest");
    struct address everyone = ip_address("127.255.255.255", 7000);
    EXPECT_ERROR(send_to(client, "all", everyone), EACCES);
    MUST(set_option(client, SOL_SOCKET, SO_BROADCAST, 1));
    MUST(send_to(client, "all", everyone));
    EXPECT_TEXT(receive_text(fds[0], 0), "all");
    EXPECT_TEXT(receive_text(fds[1], 0), "all");
}

static void multicast(void)
{
    enter_private_network();
    struct address group = ip_address("239.1.2.3", 7000);
    int member = bound_socket(SOCK_DGRAM, group);
    struct ip_mreq request = {group.in.sin_addr, {0}};
    EXPECT_ERROR(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)), ENODEV);
    request.imr_interface.s_addr = htonl(INADDR_LOOPBACK);
    MUST(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)));
    EXPECT_ERROR(setsockopt(member, SOL_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)),
                 EADDRINUSE);
    int sender = udp_socket(AF_INET);
    EXPECT_ERROR(send_to(sender, "x", group), ENETUNREACH);
    MUST(setsockopt(sender, SOL_IP, IP_MULTICAST_IF, &request.imr_interface,
                    sizeof(struct in_addr)));
    MUST(send_to(sender, "news", group));
    EXPECT_TEXT(receive_text(member, 0), "news");
    MUST(setsockopt(member, SOL_IP, IP_DROP_MEMBERSHIP, &request, sizeof(request)));
    MUST(send_to(sender, "more", group));
    EXPECT_ERROR(receive_byte(member, MSG_DONTWAIT), EAGAIN);
}

static void corking_and_overflow(void)
{
    enter_private_network();
    int server = bound_socket(SOCK_DGRAM, ip_address("127.0.0.1", 7000));
    int client = connected_socket(SOCK_DGRAM, name_of(server));
    MUST(send(client, "a", 1, MSG_MORE));
    MUST(set_option(client, SOL_UDP, UDP_CORK, 1));
    send_text(client, "b");
    EXPECT_ERROR(receive_byte(server, MSG_DONTWAIT), EAGAIN);
    MUST(set_option(client, SOL_UDP, UDP_CORK, 0));
    EXPECT_TEXT(receive_text(server, 0), "ab");

    MUST(set_option(server, SOL_SOCKET, SO_RCVBUF, 4096));
    for (int count = 0; count < 100; count++)
        send_text(client, "x");
    int kept = 0;
    while (receive_byte(server, MSG_DONTWAIT) == 1)
        kept++;
    EXPECT(kept > 0 && kept < 100);
}

TEST_MAIN(CASE(datagrams), CASE(connecting), CASE(refusal), CASE(error_queue), CASE(dual_stack),
          CASE(packet_information), CASE(sharing_a_port), CASE(multicast),
          CASE(corking_and_overflow))
