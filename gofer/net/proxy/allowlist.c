/* Every host call that the proxy can make once it has started. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "platform/host/allowlist.h"

static void allow_traffic(struct allowlist *list)
{
    ALLOW(list, read, "reads a connection");
    ALLOW(list, write, "writes to a connection");
    ALLOW(list, pipe2, "makes a pipe for a busy connection");
    ALLOW(list, fcntl, "enlarges that pipe", ARGUMENT_IS(1, F_SETPIPE_SZ));
    ALLOW(list, splice, "carries a busy connection without copying");
    ALLOW(list, shutdown, "passes on the end of a stream");
    ALLOW(list, recvmsg, "takes connections, queries, policies and secrets");
    ALLOW(list, sendmsg, "sends answers and audit records",
          ARGUMENT_WITHIN(2, MSG_DONTWAIT | MSG_NOSIGNAL));
    ALLOW(list, preadv2, "reads a policy, and the trusted certificates");
    ALLOW(list, epoll_ctl, "watches a socket");
    ALLOW(list, epoll_wait, "waits for work");
    ALLOW(list, close, "releases a descriptor");
}

/* With another type, protocol zero would be SCTP or DCCP. */
static void allow_socket(struct allowlist *list, int family, int type)
{
    ALLOW(list, socket, "reaches a resolver by UDP or TCP", ARGUMENT_IS(0, family),
          ARGUMENT_MASKED(1, ~(uint32_t)(SOCK_NONBLOCK | SOCK_CLOEXEC), type), ARGUMENT_IS(2, 0));
}

static void allow_lookups(struct allowlist *list)
{
    allow_socket(list, AF_INET, SOCK_DGRAM);
    allow_socket(list, AF_INET, SOCK_STREAM);
    allow_socket(list, AF_INET6, SOCK_DGRAM);
    allow_socket(list, AF_INET6, SOCK_STREAM);
    ALLOW(list, fcntl, "sets up that socket", ARGUMENT_IS(1, F_GETFL));
    ALLOW(list, fcntl, "sets up that socket", ARGUMENT_IS(1, F_SETFL));
    ALLOW(list, fcntl, "sets up that socket", ARGUMENT_IS(1, F_SETFD));
    ALLOW(list, setsockopt, "turns off Nagle's algorithm, or resets a connection");
    ALLOW(list, connect, "reaches a resolver");
    ALLOW(list, sendto, "sends a query", ARGUMENT_IS_NULL(4));
    ALLOW(list, writev, "sends a query over TCP");
    ALLOW(list, recvfrom, "takes an answer");
    REFUSE(list, openat, ENOENT, "the libraries look for their configuration");
    REFUSE(list, newfstatat, ENOENT, "the libraries look for their configuration");
    REFUSE(list, uname, EPERM, "the resolver library looks for a search domain");
}

static void allow_process(struct allowlist *list)
{
    ALLOW(list, brk, "grows the heap");
    ALLOW(list, mmap, "allocates, never executable", ARGUMENT_WITHIN(2, PROT_READ | PROT_WRITE),
          ARGUMENT_IS(3, MAP_PRIVATE | MAP_ANONYMOUS));
    ALLOW(list, mremap, "resizes a large allocation", ARGUMENT_WITHIN(3, MREMAP_MAYMOVE));
    ALLOW(list, munmap, "frees memory");
    ALLOW(list, futex, "ends a library's one-time set-up",
          ARGUMENT_MASKED(1, (uint32_t)FUTEX_CMD_MASK, FUTEX_WAKE));
    ALLOW(list, getrandom, "makes keys");
    ALLOW(list, getpid, "lets OpenSSL notice a fork");
    ALLOW(list, sysinfo, "lets qsort size its buffer");
    ALLOW(list, clock_gettime, "reads the time where the host's vDSO cannot");
    ALLOW(list, gettimeofday, "reads the time where the host's vDSO cannot");
    ALLOW(list, time, "reads the time where the host's vDSO cannot");
    ALLOW(list, restart_syscall, "resumes a wait after the process was stopped or frozen");
    ALLOW(list, exit_group, "ends with the network Gofer");
}

void allowlist_describe(struct allowlist *list)
{
    allow_traffic(list);
    allow_lookups(list);
    allow_process(list);
}
