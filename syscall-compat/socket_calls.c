/* What all sockets share: arguments, options, time-outs, signals, batches and streams. */
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "syscall-compat/sockets.h"

static void on_both_streams(void (*check)(struct pair))
{
    enter_private_network();
    check(unix_pair(SOCK_STREAM));
    check(tcp_pair());
}

static void creation(void)
{
    EXPECT_ERROR(socket(AF_UNSPEC, SOCK_STREAM, 0), EAFNOSUPPORT);
    EXPECT_ERROR(socket(AF_INET, 75, 0), EINVAL);
    EXPECT_ERROR(socket(AF_INET, SOCK_RDM, 0), ESOCKTNOSUPPORT);
    EXPECT_ERROR(socket(AF_INET, SOCK_STREAM, IPPROTO_UDP), EPROTONOSUPPORT);
    EXPECT_ERROR(socket(AF_UNIX, SOCK_STREAM, 9), EPROTONOSUPPORT);
    int fds[2];
    EXPECT_ERROR(socketpair(AF_INET, SOCK_STREAM, 0, fds), EOPNOTSUPP);
    int fd = MUST(socket(AF_INET6, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    EXPECT_EQUAL(fcntl(fd, F_GETFL), O_RDWR | O_NONBLOCK);
    EXPECT_EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EXPECT_ERROR(lseek(fd, 0, SEEK_SET), ESPIPE);
    EXPECT_ERROR(socketpair(AF_UNIX, SOCK_STREAM, 0, (int *)(volatile long){8}), EFAULT);
    EXPECT_ERROR(fcntl(fd + 1, F_GETFD), EBADF);
    struct stat status;
    MUST(fstat(fd, &status));
    EXPECT_EQUAL(status.st_mode, S_IFSOCK | 0777);
    char path[32], target[32] = "", expected[32];
    (void)snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    (void)snprintf(expected, sizeof(expected), "socket:[%lu]", status.st_ino);
    MUST(readlink(path, target, sizeof(target) - 1));
    EXPECT_TEXT(target, expected);
}

static void arguments(void)
{
    enter_private_network();
    EXPECT_ERROR(listen(999, 1), EBADF);
    EXPECT_ERROR(listen(MUST(open(".", O_RDONLY)), 1), ENOTSOCK);
    EXPECT_ERROR(listen(MUST(open(".", O_PATH)), 1), EBADF);
    int fd = listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 7000), 1);
    struct address address = {0};
    EXPECT_ERROR(bind(fd, &address.any, 129), EINVAL);
    EXPECT_ERROR(bind(fd, (struct sockaddr *)8, 16), EFAULT);
    EXPECT_ERROR(accept4(fd, NULL, NULL, 1), EINVAL);
    address.length = -1;
    EXPECT_ERROR(getsockname(fd, &address.any, &address.length), EINVAL);
    address.length = 4;
    MUST(getsockname(fd, &address.any, &address.length));
    EXPECT_EQUAL(address.length, sizeof(address.in));
    EXPECT_TEXT(host_of(address), "0.0.0.0");
    EXPECT_ERROR(sendmsg(fd, &(struct msghdr){.msg_iovlen = 1025}, 0), EMSGSIZE);
    EXPECT_ERROR(recvmsg(fd, (struct msghdr *)8, 0), EFAULT);
}

static void options_read_back(void)
{
    enter_private_network();
    static const struct {
        int level, name, initial, given, result;
    } options[] = {
        {SOL_SOCKET, SO_KEEPALIVE, 0, 5, 1},
        {SOL_SOCKET, SO_OOBINLINE, 0, 1, 1},
        {SOL_SOCKET, SO_SNDBUF, 16384, 1, 4608},
        {SOL_SOCKET, SO_RCVBUF, 131072, 5000, 10000},
        {SOL_SOCKET, SO_RCVLOWAT, 1, 0, 1},
        {SOL_SOCKET, SO_PRIORITY, 0, 3, 3},
        {SOL_TCP, TCP_NODELAY, 0, 2, 1},
        {SOL_TCP, TCP_KEEPIDLE, 7200, 60, 60},
        {SOL_TCP, TCP_KEEPINTVL, 75, 5, 5},
        {SOL_TCP, TCP_KEEPCNT, 9, 3, 3},
        {SOL_TCP, TCP_USER_TIMEOUT, 0, 99, 99},
        {SOL_TCP, TCP_QUICKACK, 1, 0, 0},
        {SOL_IP, IP_TTL, 64, -1, 64},
        {SOL_IP, IP_TOS, 0, 16, 16},
        {SOL_IPV6, IPV6_V6ONLY, 0, 1, 1},
        {SOL_IPV6, IPV6_UNICAST_HOPS, 64, 7, 7},
    };
    int fd = MUST(socket(AF_INET6, SOCK_STREAM, 0));
    for (size_t index = 0; index < sizeof(options) / sizeof(options[0]); index++) {
        int level = options[index].level, name = options[index].name;
        EXPECT_EQUAL(option_of(fd, level, name), options[index].initial);
        MUST(set_option(fd, level, name, options[index].given));
        EXPECT_EQUAL(option_of(fd, level, name), options[index].result);
    }
    EXPECT_EQUAL(option_of(fd, SOL_SOCKET, SO_TYPE), SOCK_STREAM);
    EXPECT_EQUAL(option_of(fd, SOL_SOCKET, SO_DOMAIN), AF_INET6);
    EXPECT_EQUAL(option_of(fd, SOL_SOCKET, SO_PROTOCOL), IPPROTO_TCP);
    MUST(listen(fd, 1));
    EXPECT_EQUAL(option_of(fd, SOL_SOCKET, SO_ACCEPTCONN), 1);
    connected_socket(SOCK_STREAM, name_of(fd));
    int accepted = MUST(accept(fd, NULL, NULL));
    EXPECT_EQUAL(option_of(accepted, SOL_TCP, TCP_NODELAY), 1);
    EXPECT_EQUAL(option_of(accepted, SOL_SOCKET, SO_ACCEPTCONN), 0);
}

static void options_refused(void)
{
    int fd = MUST(socket(AF_INET, SOCK_STREAM, 0));
    int value = 1;
    socklen_t length = sizeof(value);
    EXPECT_ERROR(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &value, 1), EINVAL);
    EXPECT_ERROR(setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, NULL, 4), EFAULT);
    EXPECT_ERROR(set_option(fd, SOL_SOCKET, SO_TYPE, 1), ENOPROTOOPT);
    EXPECT_ERROR(set_option(fd, SOL_TCP, TCP_KEEPIDLE, 0), EINVAL);
    EXPECT_ERROR(set_option(fd, SOL_IP, IP_TTL, 256), EINVAL);
    EXPECT_ERROR(set_option(fd, SOL_IPV6, IPV6_V6ONLY, 1), ENOPROTOOPT);
    EXPECT_ERROR(getsockopt(fd, SOL_TCP, 999, &value, &length), ENOPROTOOPT);
    EXPECT_ERROR(getsockopt(fd, 999, 1, &value, &length), EOPNOTSUPP);
    EXPECT_ERROR(set_option(unix_pair(SOCK_STREAM).near, SOL_TCP, TCP_NODELAY, 1), EOPNOTSUPP);
    struct timeval invalid = {0, 1000000};
    EXPECT_ERROR(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &invalid, sizeof(invalid)), EDOM);
    become_nobody();
    EXPECT_ERROR(set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, 1), EPERM);
}

static void check_timeouts(struct pair pair)
{
    struct timeval brief = {0, 20000}, stored;
    socklen_t length = sizeof(stored);
    MUST(setsockopt(pair.near, SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof(brief)));
    MUST(setsockopt(pair.near, SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof(brief)));
    MUST(getsockopt(pair.near, SOL_SOCKET, SO_RCVTIMEO, &stored, &length));
    EXPECT_EQUAL(stored.tv_usec, 20000);
    EXPECT_ERROR(receive_byte(pair.near, 0), EAGAIN);
    send_text(pair.far, "part");
    EXPECT_TEXT(receive_text(pair.near, MSG_WAITALL), "part");
    static char huge[32 << 20];
    ssize_t sent = MUST(write(pair.near, huge, sizeof(huge)));
    EXPECT(sent > 0 && (size_t)sent < sizeof(huge));
}

static void timeouts(void)
{
    on_both_streams(check_timeouts);
}

static int acknowledgements;

static void acknowledge(int number)
{
    (void)number;
    send_text(acknowledgements, "!");
}

static void check_interruption(struct pair pair)
{
    acknowledgements = pair.near;
    pid_t child = MUST(fork());
    if (child == 0) {
        MUST(sigaction(
            SIGUSR1, &(struct sigaction){.sa_handler = acknowledge, .sa_flags = SA_RESTART}, NULL));
        EXPECT_TEXT(receive_text(pair.near, 0), "restarted");
        struct timeval patient = {20, 0};
        MUST(setsockopt(pair.near, SOL_SOCKET, SO_RCVTIMEO, &patient, sizeof(patient)));
        send_text(pair.near, "next");
        EXPECT_ERROR(receive_byte(pair.near, 0), EINTR);
        _exit(0);
    }
    wait_until_asleep(child);
    MUST(kill(child, SIGUSR1));
    EXPECT_TEXT(receive_text(pair.far, 0), "!");
    send_text(pair.far, "restarted");
    EXPECT_TEXT(receive_text(pair.far, 0), "next");
    wait_until_asleep(child);
    MUST(kill(child, SIGUSR1));
    EXPECT_EXIT(child, 0);
}

static void interruption(void)
{
    on_both_streams(check_interruption);
}

static void check_bulk(struct pair pair)
{
    static unsigned sent[1 << 20], received[1 << 20];
    for (unsigned index = 0; index < 1 << 20; index++)
        sent[index] = index + pair.near;
    pid_t child = MUST(fork());
    if (child == 0)
        _exit(write(pair.near, sent, sizeof(sent)) == sizeof(sent) ? 0 : 1);
    EXPECT_EQUAL(recv(pair.far, received, sizeof(received), MSG_WAITALL), sizeof(received));
    EXPECT_EQUAL(memcmp(sent, received, sizeof(sent)), 0);
    EXPECT_EXIT(child, 0);

    write_file("page", "content");
    EXPECT_EQUAL(sendfile(pair.near, MUST(open("page", O_RDONLY)), NULL, 100), 7);
    int ends[2];
    MUST(pipe(ends));
    EXPECT_EQUAL(splice(pair.far, NULL, ends[1], NULL, 100, 0), 7);
    EXPECT_EQUAL(splice(ends[0], NULL, pair.far, NULL, 100, 0), 7);
    EXPECT_TEXT(receive_text(pair.near, 0), "content");
}

static void bulk(void)
{
    on_both_streams(check_bulk);
}

static void check_urgent_data(struct pair pair)
{
    block_signal(SIGURG);
    MUST(fcntl(pair.far, F_SETOWN, getpid()));
    EXPECT_ERROR(receive_byte(pair.far, MSG_OOB), EINVAL);
    MUST(send(pair.near, "ab!", 3, MSG_OOB));
    send_text(pair.near, "cd");
    await_events(pair.far, POLLPRI);
    EXPECT(take_signal(SIGURG));
    EXPECT_EQUAL(sockatmark(pair.far), 0);
    EXPECT_TEXT(receive_text(pair.far, 0), "ab");
    EXPECT_EQUAL(sockatmark(pair.far), 1);
    EXPECT_TEXT(receive_text(pair.far, MSG_OOB), "!");
    EXPECT_ERROR(receive_byte(pair.far, MSG_OOB), EINVAL);
    EXPECT_TEXT(receive_text(pair.far, 0), "cd");
    EXPECT_EQUAL(events_of(pair.far), POLLOUT);

    MUST(set_option(pair.far, SOL_SOCKET, SO_OOBINLINE, 1));
    MUST(send(pair.near, "e?", 2, MSG_OOB));
    await_events(pair.far, POLLPRI);
    EXPECT_ERROR(receive_byte(pair.far, MSG_OOB), EINVAL);
    EXPECT_TEXT(receive_text(pair.far, 0), "e");
    EXPECT_TEXT(receive_text(pair.far, 0), "?");
}

static void urgent_data(void)
{
    on_both_streams(check_urgent_data);
}

static void check_notification(struct pair pair)
{
    int epoll = MUST(epoll_create1(0));
    struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET};
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.near, &event));
    EXPECT_EQUAL(epoll_wait(epoll, &event, 1, 0), 1);
    size_t total = fill_socket(pair.near);
    static char sink[32 << 20];
    EXPECT_EQUAL(recv(pair.far, sink, total, MSG_WAITALL), total);
    EXPECT_EQUAL(epoll_wait(epoll, &event, 1, 10000), 1);
    EXPECT_EQUAL(event.events, EPOLLOUT);

    block_signal(SIGIO);
    MUST(ioctl(pair.near, FIOSETOWN, &(int){getpid()}));
    MUST(ioctl(pair.near, FIOASYNC, &(int){1}));
    send_text(pair.far, "x");
    EXPECT_EQUAL(epoll_wait(epoll, &event, 1, 10000), 1);
    EXPECT(take_signal(SIGIO));
    MUST(shutdown(pair.far, SHUT_WR));
    EXPECT_EQUAL(epoll_wait(epoll, &event, 1, 10000), 1);
    EXPECT_EQUAL(event.events, EPOLLIN | EPOLLOUT | EPOLLRDHUP);
}

static void notification(void)
{
    on_both_streams(check_notification);
}

static void batches(void)
{
    struct pair pair = unix_pair(SOCK_DGRAM);
    char texts[3][8] = {"one", "three", ""};
    struct iovec vectors[] = {{texts[0], 3}, {texts[1], 5}, {(void *)8, 1}};
    struct mmsghdr messages[3];
    for (size_t index = 0; index < 3; index++)
        messages[index] = (struct mmsghdr){{.msg_iov = &vectors[index], .msg_iovlen = 1}, 0};
    EXPECT_EQUAL(sendmmsg(pair.near, messages, 3, 0), 2);
    EXPECT_EQUAL(messages[1].msg_len, 5);
    EXPECT_ERROR(sendmmsg(pair.near, messages + 2, 1, 0), EFAULT);
    vectors[1].iov_len = 2;
    vectors[2].iov_base = texts[2];
    EXPECT_ERROR(recvmmsg(pair.far, messages, 3, 0, &(struct timespec){-1, 0}), EINVAL);
    struct timespec timeout = {10, 0};
    EXPECT_EQUAL(recvmmsg(pair.far, messages, 3, MSG_WAITFORONE, &timeout), 2);
    EXPECT_EQUAL(messages[1].msg_len, 2);
    EXPECT_EQUAL(messages[1].msg_hdr.msg_flags, MSG_TRUNC);
    EXPECT_EQUAL(timeout.tv_sec, 9);
    EXPECT_ERROR(recvmmsg(pair.far, messages, 3, MSG_DONTWAIT, NULL), EAGAIN);
}

TEST_MAIN(CASE(creation), CASE(arguments), CASE(options_read_back), CASE(options_refused),
          CASE(timeouts), CASE(interruption), CASE(bulk), CASE(urgent_data), CASE(notification),
          CASE(batches))
