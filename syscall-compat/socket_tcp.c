/* TCP on loopback: ports, connecting, and the ways that a connection ends. */
#include <netinet/tcp.h>

#include "syscall-compat/sockets.h"

enum { ENDED = POLLIN | POLLOUT | POLLRDHUP | POLLHUP };

static int tcp_socket(int family, int option)
{
    int fd = MUST(socket(family, SOCK_STREAM, 0));
    if (option)
        MUST(set_option(fd, SOL_SOCKET, option, 1));
    return fd;
}

static struct tcp_info info_of(int fd)
{
    struct tcp_info info;
    socklen_t length = sizeof(info);
    MUST(getsockopt(fd, SOL_TCP, TCP_INFO, &info, &length));
    return info;
}

static void addresses(void)
{
    enter_private_network();
    int listener = tcp_socket(AF_INET, 0);
    EXPECT_EQUAL(events_of(listener), POLLOUT | POLLHUP);
    EXPECT_ERROR(bind_to(listener, ip_address("192.0.2.1", 0)), EADDRNOTAVAIL);
    EXPECT_ERROR(bind_to(listener, ip_address("::1", 0)), EAFNOSUPPORT);
    EXPECT_ERROR(receive_byte(listener, 0), ENOTCONN);
    EXPECT_ERROR(send(listener, "x", 1, MSG_NOSIGNAL), EPIPE);
    MUST(listen(listener, 4));
    int port = port_of(name_of(listener));
    EXPECT(port >= 32768 && port <= 60999);
    EXPECT_ERROR(bind_to(listener, ip_address("0.0.0.0", 0)), EINVAL);
    EXPECT_ERROR(connect_to(listener, ip_address("127.0.0.1", port)), EISCONN);

    int client = connected_socket(SOCK_STREAM, ip_address("127.1.2.3", port));
    int server = MUST(accept(listener, NULL, NULL));
    EXPECT_TEXT(host_of(name_of(client)), "127.0.0.1");
    EXPECT_TEXT(host_of(name_of(server)), "127.1.2.3");
    EXPECT_EQUAL(port_of(peer_of(server)), port_of(name_of(client)));
    EXPECT_ERROR(listen(client, 1), EINVAL);
    EXPECT_ERROR(connect_to(client, peer_of(client)), EISCONN);
    client = connected_socket(SOCK_STREAM, ip_address("0.0.0.0", port));
    EXPECT_TEXT(host_of(peer_of(client)), "127.0.0.1");

    EXPECT_ERROR(connect_to(tcp_socket(AF_INET, 0), ip_address("192.0.2.1", 80)), ENETUNREACH);
    EXPECT_ERROR(connect_to(tcp_socket(AF_INET6, 0), ip_address("2001:db8::1", 80)), ENETUNREACH);
    become_nobody();
    if (strcmp(read_file("/proc/sys/net/ipv4/ip_unprivileged_port_start"), "1024\n") == 0)
        EXPECT_ERROR(bind_to(tcp_socket(AF_INET, 0), ip_address("127.0.0.1", 80)), EACCES);
}

static void dual_stack(void)
{
    enter_private_network();
    int listener = listening_socket(SOCK_STREAM, ip_address("::", 7000), 4);
    EXPECT_ERROR(bind_to(tcp_socket(AF_INET, 0), ip_address("127.0.0.1", 7000)), EADDRINUSE);
    EXPECT_ERROR(set_option(listener, SOL_IPV6, IPV6_V6ONLY, 1), EINVAL);
    connected_socket(SOCK_STREAM, ip_address("127.0.0.1", 7000));
    EXPECT_TEXT(host_of(peer_of(MUST(accept(listener, NULL, NULL)))), "::ffff:127.0.0.1");
    connected_socket(SOCK_STREAM, ip_address("::1", 7000));
    EXPECT_TEXT(host_of(peer_of(MUST(accept(listener, NULL, NULL)))), "::1");

    int only = tcp_socket(AF_INET6, 0);
    MUST(set_option(only, SOL_IPV6, IPV6_V6ONLY, 1));
    EXPECT_ERROR(bind_to(only, ip_address("::ffff:127.0.0.1", 7001)), EINVAL);
    MUST(bind_to(only, ip_address("::", 7001)));
    MUST(listen(only, 1));
    EXPECT_ERROR(connect_to(tcp_socket(AF_INET, 0), ip_address("127.0.0.1", 7001)), ECONNREFUSED);
    listener = listening_socket(SOCK_STREAM, ip_address("0.0.0.0", 7001), 1);
    connected_socket(SOCK_STREAM, ip_address("::ffff:127.0.0.1", 7001));
    EXPECT_TEXT(host_of(peer_of(MUST(accept(listener, NULL, NULL)))), "127.0.0.1");
}

static void address_reuse(void)
{
    enter_private_network();
    struct address address = ip_address("127.0.0.1", 7000);
    int first = tcp_socket(AF_INET, SO_REUSEADDR);
    int second = tcp_socket(AF_INET, SO_REUSEADDR);
    MUST(bind_to(first, address));
    MUST(bind_to(second, address));
    EXPECT_ERROR(bind_to(tcp_socket(AF_INET, 0), address), EADDRINUSE);
    MUST(bind_to(tcp_socket(AF_INET, 0), ip_address("127.0.0.2", 7000)));
    MUST(listen(first, 1));
    EXPECT_ERROR(listen(second, 1), EADDRINUSE);
    EXPECT_ERROR(bind_to(tcp_socket(AF_INET, SO_REUSEADDR), address), EADDRINUSE);
    MUST(close(second));

    connected_socket(SOCK_STREAM, address);
    MUST(accept(first, NULL, NULL));
    MUST(close(first));
    EXPECT_ERROR(bind_to(tcp_socket(AF_INET, 0), address), EADDRINUSE);
    int again = tcp_socket(AF_INET, SO_REUSEADDR);
    MUST(bind_to(again, address));
    MUST(listen(again, 1));
}

static void port_reuse(void)
{
    enter_private_network();
    struct address address = ip_address("127.0.0.1", 7000);
    int listeners[2];
    for (size_t index = 0; index < 2; index++) {
        listeners[index] = tcp_socket(AF_INET, SO_REUSEPORT);
        MUST(bind_to(listeners[index], address));
        MUST(listen(listeners[index], 64));
    }
    for (int count = 0; count < 40; count++)
        connected_socket(SOCK_STREAM, address);
    EXPECT_EQUAL(events_of(listeners[0]), POLLIN);
    EXPECT_EQUAL(events_of(listeners[1]), POLLIN);
    become_nobody();
    EXPECT_ERROR(bind_to(tcp_socket(AF_INET, SO_REUSEPORT), address), EADDRINUSE);
}

static void connect_without_blocking(void)
{
    enter_private_network();
    struct address address = ip_address("127.0.0.1", 7000);
    int fd = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    EXPECT_ERROR(connect_to(fd, address), EINPROGRESS);
    await_events(fd, POLLOUT);
    EXPECT_EQUAL(events_of(fd), ENDED | POLLERR);
    EXPECT_EQUAL(option_of(fd, SOL_SOCKET, SO_ERROR), ECONNREFUSED);
    EXPECT_EQUAL(option_of(fd, SOL_SOCKET, SO_ERROR), 0);
    EXPECT_ERROR(connect_to(fd, address), ECONNABORTED);
    listening_socket(SOCK_STREAM, address, 1);
    EXPECT_ERROR(connect_to(fd, address), EINPROGRESS);
    await_events(fd, POLLOUT);
    EXPECT_EQUAL(events_of(fd), POLLOUT);
    MUST(connect_to(fd, address));
    EXPECT_ERROR(connect_to(fd, address), EISCONN);
}

static void full_backlog(void)
{
    enter_private_network();
    struct address address = ip_address("127.0.0.1", 7000);
    int listener = listening_socket(SOCK_STREAM, address, 1);
    connected_socket(SOCK_STREAM, address);
    int queued = connected_socket(SOCK_STREAM, address);
    EXPECT_EQUAL(info_of(listener).tcpi_unacked, 2);
    int late = MUST(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
    EXPECT_ERROR(connect_to(late, address), EINPROGRESS);
    EXPECT_ERROR(connect_to(late, address), EALREADY);
    EXPECT_ERROR(write(late, "x", 1), EAGAIN);
    EXPECT_EQUAL(events_of(late), 0);
    EXPECT_EQUAL(info_of(late).tcpi_state, TCP_SYN_SENT);
    MUST(accept(listener, NULL, NULL));
    await_events(late, POLLOUT);
    EXPECT_EQUAL(option_of(late, SOL_SOCKET, SO_ERROR), 0);
    MUST(close(listener));
    EXPECT_ERROR(receive_byte(queued, 0), ECONNRESET);
}

static void half_close(void)
{
    enter_private_network();
    struct pair pair = tcp_pair();
    send_text(pair.near, "request");
    MUST(shutdown(pair.near, SHUT_WR));
    await_events(pair.far, POLLRDHUP);
    EXPECT_EQUAL(events_of(pair.far), POLLIN | POLLOUT | POLLRDHUP);
    EXPECT_EQUAL(info_of(pair.far).tcpi_state, TCP_CLOSE_WAIT);
    EXPECT_ERROR(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);
    EXPECT_TEXT(receive_text(pair.far, MSG_WAITALL), "request");
    send_text(pair.far, "reply");
    MUST(close(pair.far));
    EXPECT_TEXT(receive_text(pair.near, MSG_WAITALL), "reply");
    EXPECT_EQUAL(events_of(pair.near), ENDED);
    EXPECT_ERROR(shutdown(pair.near, SHUT_RDWR), ENOTCONN);

    pair = tcp_pair();
    MUST(shutdown(pair.far, SHUT_RD));
    EXPECT_EQUAL(receive_byte(pair.far, 0), 0);
    send_text(pair.near, "still");
    EXPECT_TEXT(receive_text(pair.far, 0), "still");
}

static void write_after_close(void)
{
    enter_private_network();
    block_signal(SIGPIPE);
    struct pair pair = tcp_pair();
    MUST(close(pair.far));
    EXPECT_EQUAL(receive_byte(pair.near, 0), 0);
    EXPECT_EQUAL(events_of(pair.near), POLLIN | POLLOUT | POLLRDHUP);
    send_text(pair.near, "lost");
    await_events(pair.near, POLLERR);
    EXPECT_EQUAL(events_of(pair.near), ENDED | POLLERR);
    EXPECT_EQUAL(receive_byte(pair.near, 0), 0);
    EXPECT_ERROR(write(pair.near, "x", 1), EPIPE);
    EXPECT(take_signal(SIGPIPE));
    EXPECT_EQUAL(events_of(pair.near), ENDED);
}

static void write_after_full_shutdown(void)
{
    enter_private_network();
    struct pair pair = tcp_pair();
    MUST(shutdown(pair.far, SHUT_RDWR));
    send_text(pair.near, "lost");
    await_events(pair.near, POLLERR);
    EXPECT_ERROR(receive_byte(pair.far, 0), ECONNRESET);
    EXPECT_EQUAL(option_of(pair.near, SOL_SOCKET, SO_ERROR), EPIPE);
}

static void resets(void)
{
    enter_private_network();
    struct pair pair = tcp_pair();
    send_text(pair.near, "unread");
    send_text(pair.far, "kept");
    await_events(pair.far, POLLIN);
    MUST(close(pair.far));
    await_events(pair.near, POLLERR);
    EXPECT_TEXT(receive_text(pair.near, 0), "kept");
    EXPECT_ERROR(receive_byte(pair.near, 0), ECONNRESET);
    EXPECT_EQUAL(receive_byte(pair.near, 0), 0);
    struct address peer = {.length = sizeof(peer.storage)};
    EXPECT_ERROR(getpeername(pair.near, &peer.any, &peer.length), ENOTCONN);

    pair = tcp_pair();
    struct linger at_once = {1, 0};
    MUST(setsockopt(pair.far, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once)));
    MUST(close(pair.far));
    await_events(pair.near, POLLERR);
    EXPECT_ERROR(write(pair.near, "x", 1), ECONNRESET);
    EXPECT_ERROR(send(pair.near, "x", 1, MSG_NOSIGNAL), EPIPE);

    pair = tcp_pair();
    MUST(disconnect(pair.near));
    EXPECT_ERROR(receive_byte(pair.far, 0), ECONNRESET);
    MUST(connect_to(pair.near,
                    name_of(listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 0), 1))));
}

static void shutdown_ends_accept(void)
{
    enter_private_network();
    int listener = listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 7000), 1);
    pid_t child = MUST(fork());
    if (child == 0) {
        EXPECT_ERROR(accept(listener, NULL, NULL), EINVAL);
        _exit(0);
    }
    wait_until_asleep(child);
    MUST(shutdown(listener, SHUT_RDWR));
    EXPECT_EXIT(child, 0);
    EXPECT_ERROR(connect_to(tcp_socket(AF_INET, 0), name_of(listener)), ECONNREFUSED);
    MUST(listen(listener, 1));
    connected_socket(SOCK_STREAM, name_of(listener));
    EXPECT_EQUAL(events_of(MUST(accept(listener, NULL, NULL))), POLLOUT);
}

static void corking_and_low_water(void)
{
    enter_private_network();
    struct pair pair = tcp_pair();
    MUST(send(pair.near, "head", 4, MSG_MORE));
    EXPECT_ERROR(receive_byte(pair.far, MSG_DONTWAIT), EAGAIN);
    send_text(pair.near, "body");
    EXPECT_TEXT(receive_text(pair.far, 0), "headbody");
    MUST(set_option(pair.near, SOL_TCP, TCP_CORK, 1));
    send_text(pair.near, "held");
    EXPECT_ERROR(receive_byte(pair.far, MSG_DONTWAIT), EAGAIN);
    MUST(set_option(pair.near, SOL_TCP, TCP_CORK, 0));
    EXPECT_EQUAL(recv(pair.far, NULL, 4, MSG_TRUNC), 4);
    MUST(send(pair.near, "late", 4, MSG_MORE));
    EXPECT_TEXT(receive_text(pair.far, 0), "late");

    MUST(set_option(pair.far, SOL_SOCKET, SO_RCVLOWAT, 3));
    send_text(pair.near, "ab");
    EXPECT_EQUAL(events_of(pair.far), POLLOUT);
    send_text(pair.near, "c");
    await_events(pair.far, POLLIN);
}

static void listed_in_proc(void)
{
    enter_private_network();
    listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 0x1234), 1);
    listening_socket(SOCK_STREAM, ip_address("::1", 0x1235), 1);
    connected_socket(SOCK_STREAM, ip_address("127.0.0.1", 0x1234));
    EXPECT(
        strstr(read_file("/proc/net/tcp"), ": 0100007F:1234 00000000:0000 0A 00000000:00000001"));
    EXPECT(strstr(read_file("/proc/net/tcp"), " 0100007F:1234 01 "));
    EXPECT(strstr(read_file("/proc/net/tcp6"), ": 00000000000000000000000001000000:1235 "));
}

TEST_MAIN(CASE(addresses), CASE(dual_stack), CASE(address_reuse), CASE(port_reuse),
          CASE(connect_without_blocking), CASE(full_backlog), CASE(half_close),
          CASE(write_after_close), CASE(write_after_full_shutdown), CASE(resets),
          CASE(shutdown_ends_accept), CASE(corking_and_low_water), CASE(listed_in_proc))
