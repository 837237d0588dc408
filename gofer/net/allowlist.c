/* Every host call that the network Gofer can make once it has started. */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "platform/host/allowlist.h"

enum { FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

static void allow_socket(struct allowlist *list, int family, int type, int protocol)
{
    ALLOW(list, socket, "makes a TCP, UDP, ping or Unix stream socket", ARGUMENT_IS(0, family),
          ARGUMENT_IS(1, type | FLAGS), ARGUMENT_IS(2, protocol));
}

static void allow_option(struct allowlist *list, int level, int name)
{
    ALLOW(list, setsockopt, "sets a listed option", ARGUMENT_IS(1, level), ARGUMENT_IS(2, name));
}

static void allow_options(struct allowlist *list)
{
#define GOFER_OPTION(level, name) allow_option(list, level, name);
#define STREAM_OPTION GOFER_OPTION
#include "abi/wire/network_options.def"

    static const int four[] = {IP_RECVERR, IP_PKTINFO,        IP_RECVTTL,
                               IP_RECVTOS, IP_ADD_MEMBERSHIP, IP_DROP_MEMBERSHIP};
    static const int six[] = {IPV6_RECVERR,    IPV6_RECVPKTINFO,    IPV6_RECVHOPLIMIT,
                              IPV6_RECVTCLASS, IPV6_ADD_MEMBERSHIP, IPV6_DROP_MEMBERSHIP};
    for (size_t index = 0; index < ARRAY_LENGTH(four); index++) {
        allow_option(list, SOL_IP, four[index]);
        allow_option(list, SOL_IPV6, six[index]);
    }
    ALLOW(list, getsockopt, "learns how a connect ended", ARGUMENT_IS(1, SOL_SOCKET),
          ARGUMENT_IS(2, SO_ERROR));
    ALLOW(list, getsockopt, "counts a connection's bytes", ARGUMENT_IS(1, SOL_TCP),
          ARGUMENT_IS(2, TCP_INFO));
}

static void allow_sockets(struct allowlist *list)
{
    allow_socket(list, AF_INET, SOCK_STREAM, IPPROTO_TCP);
    allow_socket(list, AF_INET, SOCK_DGRAM, IPPROTO_UDP);
    allow_socket(list, AF_INET, SOCK_DGRAM, IPPROTO_ICMP);
    allow_socket(list, AF_INET6, SOCK_STREAM, IPPROTO_TCP);
    allow_socket(list, AF_INET6, SOCK_DGRAM, IPPROTO_UDP);
    allow_socket(list, AF_INET6, SOCK_DGRAM, IPPROTO_ICMPV6);
    allow_socket(list, AF_UNIX, SOCK_STREAM, 0);
    ALLOW(list, socketpair, "joins the Sentry to the proxy", ARGUMENT_IS(0, AF_UNIX),
          ARGUMENT_IS(1, SOCK_STREAM | FLAGS));
    ALLOW(list, bind, "takes a port or a name");
    ALLOW(list, connect, "connects, finds a route, or resets a connection");
    ALLOW(list, listen, "listens for a guest");
    ALLOW(list, accept4, "takes a connection, for the guard to judge");
    ALLOW(list, shutdown, "ends a connection that was donated");
    ALLOW(list, getsockname, "learns a socket's address");
    ALLOW(list, getpeername, "learns the name that a Unix server bound");
    ALLOW(list, ioctl, "counts a connection's unread bytes", ARGUMENT_IS(1, FIONREAD));
    ALLOW(list, recvmsg, "takes requests and datagrams");
    ALLOW(list, sendmsg, "sends replies, descriptors and datagrams",
          ARGUMENT_WITHIN(2, MSG_DONTWAIT | MSG_NOSIGNAL));
    ALLOW(list, chdir, "goes to a Unix socket's folder");
    ALLOW(list, fchmod, "chooses a Unix socket's mode, with no set-ID bit",
          ARGUMENT_WITHIN(1, ACCESSPERMS));
}

static void allow_process(struct allowlist *list)
{
    ALLOW(list, epoll_ctl, "watches a socket");
    ALLOW(list, epoll_wait, "waits for sockets");
    ALLOW(list, poll, "tests whether a connect has ended");
    ALLOW(list, preadv2, "reads links, addresses and routes");
    ALLOW(list, pwritev2, "asks for them, and appends to the log", ARGUMENT_IS(5, 0));
    ALLOW(list, fcntl, "keeps a socket until the link has room", ARGUMENT_IS(1, F_DUPFD_CLOEXEC));
    ALLOW(list, close, "releases a descriptor");
    ALLOW(list, brk, "grows the heap");
    ALLOW(list, mmap, "allocates, never executable", ARGUMENT_WITHIN(2, PROT_READ | PROT_WRITE),
          ARGUMENT_IS(3, MAP_PRIVATE | MAP_ANONYMOUS));
    ALLOW(list, mremap, "resizes a large allocation", ARGUMENT_WITHIN(3, MREMAP_MAYMOVE));
    ALLOW(list, munmap, "frees memory");
    ALLOW(list, getrandom, "feeds hash keys");
    ALLOW(list, clock_gettime, "stamps the log where the host's vDSO cannot");
    ALLOW(list, restart_syscall, "resumes a wait after the process was stopped or frozen");
    ALLOW(list, exit_group, "ends with its link");
}

void allowlist_describe(struct allowlist *list)
{
    allow_sockets(list);
    allow_options(list);
    allow_process(list);
}
