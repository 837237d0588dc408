/* What the socket tests share. */
#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

struct address {
    socklen_t length;
    union {
        struct sockaddr any;
        struct sockaddr_in in;
        struct sockaddr_in6 in6;
        struct sockaddr_un un;
        struct sockaddr_storage storage;
    };
};

struct pair {
    int near, far;
};

/* Leaves the case with a loopback of its own and no way out. A sandbox already is like that. */
static inline void enter_private_network(void)
{
    if (unshare(CLONE_NEWNET) == 0) {
        int fd = MUST(socket(AF_INET, SOCK_DGRAM, 0));
        struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
        MUST(ioctl(fd, SIOCSIFFLAGS, &request));
        MUST(close(fd));
    }
    struct ifaddrs *all = NULL;
    MUST(getifaddrs(&all));
    for (struct ifaddrs *each = all; each; each = each->ifa_next)
        EXPECT(!(each->ifa_flags & IFF_UP) || (each->ifa_flags & IFF_LOOPBACK));
    freeifaddrs(all);
}

static inline struct address ip_address(const char *text, int port)
{
    struct address address = {sizeof(address.in),
                              .in = {.sin_family = AF_INET, .sin_port = htons(port)}};
    if (inet_pton(AF_INET, text, &address.in.sin_addr) == 1)
        return address;
    address = (struct address){sizeof(address.in6),
                               .in6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    EXPECT_EQUAL(inet_pton(AF_INET6, text, &address.in6.sin6_addr), 1);
    return address;
}

/* A leading '@' makes the name abstract. */
static inline struct address unix_address(const char *name)
{
    struct address address = {offsetof(struct sockaddr_un, sun_path) + strlen(name),
                              .un.sun_family = AF_UNIX};
    memcpy(address.un.sun_path, name, strlen(name));
    if (name[0] == '@')
        address.un.sun_path[0] = '\0';
    return address;
}

static inline int port_of(struct address address)
{
    return ntohs(address.in.sin_port);
}

static inline const char *host_of(struct address address)
{
    static char text[INET6_ADDRSTRLEN];
    const void *raw = &address.in6.sin6_addr;
    if (address.any.sa_family == AF_INET)
        raw = &address.in.sin_addr;
    EXPECT(inet_ntop(address.any.sa_family, raw, text, sizeof(text)));
    return text;
}

static inline struct address name_of(int fd)
{
    struct address address = {.length = sizeof(address.storage)};
    MUST(getsockname(fd, &address.any, &address.length));
    return address;
}

static inline struct address peer_of(int fd)
{
    struct address address = {.length = sizeof(address.storage)};
    MUST(getpeername(fd, &address.any, &address.length));
    return address;
}

static inline int bind_to(int fd, struct address address)
{
    return bind(fd, &address.any, address.length);
}

static inline int connect_to(int fd, struct address address)
{
    return connect(fd, &address.any, address.length);
}

static inline int disconnect(int fd)
{
    return connect_to(fd, (struct address){.length = sizeof(struct sockaddr)});
}

static inline ssize_t send_to(int fd, const char *text, struct address address)
{
    return sendto(fd, text, strlen(text), 0, &address.any, address.length);
}

static inline int bound_socket(int type, struct address address)
{
    int fd = MUST(socket(address.any.sa_family, type, 0));
    MUST(bind_to(fd, address));
    return fd;
}

static inline int listening_socket(int type, struct address address, int backlog)
{
    int fd = bound_socket(type, address);
    MUST(listen(fd, backlog));
    return fd;
}

static inline int connected_socket(int type, struct address address)
{
    int fd = MUST(socket(address.any.sa_family, type, 0));
    MUST(connect_to(fd, address));
    return fd;
}

static inline struct pair unix_pair(int type)
{
    int fds[2];
    MUST(socketpair(AF_UNIX, type, 0, fds));
    return (struct pair){fds[0], fds[1]};
}

/* The near end is the one that connected. */
static inline struct pair tcp_pair(void)
{
    int listener = listening_socket(SOCK_STREAM, ip_address("127.0.0.1", 0), 1);
    struct pair pair = {.near = connected_socket(SOCK_STREAM, name_of(listener))};
    pair.far = MUST(accept(listener, NULL, NULL));
    MUST(close(listener));
    return pair;
}

static inline int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof(value));
}

static inline int option_of(int fd, int level, int name)
{
    int value = 0;
    socklen_t length = sizeof(value);
    MUST(getsockopt(fd, level, name, &value, &length));
    return value;
}

static inline int ioctl_value(int fd, unsigned long request)
{
    int value = 0;
    MUST(ioctl(fd, request, &value));
    return value;
}

static inline int events_of(int fd)
{
    struct pollfd entry = {fd, POLLIN | POLLOUT | POLLPRI | POLLRDHUP, 0};
    MUST(poll(&entry, 1, 0));
    return entry.revents;
}

static inline void await_events(int fd, short events)
{
    struct pollfd entry = {fd, events, 0};
    EXPECT_EQUAL(poll(&entry, 1, 10000), 1);
}

static inline void send_text(int fd, const char *text)
{
    EXPECT_EQUAL(send(fd, text, strlen(text), 0), strlen(text));
}

/* The result is valid until the next call. */
static inline const char *receive_text(int fd, int flags)
{
    static char text[256];
    text[MUST(recv(fd, text, sizeof(text) - 1, flags))] = '\0';
    return text;
}

static inline ssize_t receive_byte(int fd, int flags)
{
    char byte = 0;
    return recv(fd, &byte, 1, flags);
}

/* Sends zeros until the socket would block, and gives how many. */
static inline size_t fill_socket(int fd)
{
    static const char zeros[16384];
    size_t total = 0;
    for (ssize_t sent = 0; sent >= 0; sent = send(fd, zeros, sizeof(zeros), MSG_DONTWAIT))
        total += sent;
    EXPECT_EQUAL(errno, EAGAIN);
    return total;
}

static inline void block_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
}

/* Takes a blocked signal if it is pending. */
static inline bool take_signal(int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return sigtimedwait(&set, NULL, &(struct timespec){0}) == number;
}

struct received {
    char text[64];
    struct address from;
    _Alignas(struct cmsghdr) char control[256];
    struct iovec vector;
    struct msghdr header;
};

static inline void receive_message(int fd, struct received *into, size_t control_room, int flags)
{
    *into = (struct received){.vector = {into->text, sizeof(into->text) - 1}};
    into->header = (struct msghdr){&into->from.any,
                                   sizeof(into->from.storage),
                                   &into->vector,
                                   1,
                                   into->control,
                                   control_room,
                                   0};
    MUST(recvmsg(fd, &into->header, flags));
    into->from.length = into->header.msg_namelen;
}

/* The data of a control message that must be there, with this length. */
static inline void *control_data(struct received *message, int level, int type, size_t length)
{
    struct cmsghdr *each = CMSG_FIRSTHDR(&message->header);
    while (each && (each->cmsg_level != level || each->cmsg_type != type))
        each = CMSG_NXTHDR(&message->header, each);
    EXPECT(each);
    EXPECT_EQUAL(each->cmsg_len, CMSG_LEN(length));
    return CMSG_DATA(each);
}

static inline ssize_t send_control(int fd, const char *text, int level, int type, const void *data,
                                   size_t length)
{
    _Alignas(struct cmsghdr) char control[2048] = {0};
    struct iovec vector = {(void *)text, strlen(text)};
    struct msghdr header = {NULL, 0, &vector, 1, control, CMSG_SPACE(length), 0};
    *CMSG_FIRSTHDR(&header) = (struct cmsghdr){CMSG_LEN(length), level, type};
    memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), data, length);
    return sendmsg(fd, &header, 0);
}
