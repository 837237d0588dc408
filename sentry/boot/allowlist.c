/* Every host call that the Sentry can make once it has started. */
#include <elf.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "platform/host/allowlist.h"
#include "platform/ptrace/ptrace.h"

static void allow_descriptors(struct allowlist *list)
{
    ALLOW(list, preadv2, "reads donated files, standard streams and channels");
    ALLOW(list, pwritev2, "writes donated files, standard streams, channels and the log");
    ALLOW(list, recvmsg, "receives descriptors from the Gofer and the command");
#ifndef WITH_PTRACE
    ALLOW(list, close, "releases a descriptor");
#endif
    ALLOW(list, fstat, "reads the size and times of a donated file");
    ALLOW(list, lseek, "finds holes, and moves in a standard stream that is a file");
    ALLOW(list, ftruncate, "sizes memory files and donated files");
    ALLOW(list, fallocate, "reserves space and punches holes");
    ALLOW(list, fsync, "makes a donated file durable");
    ALLOW(list, fdatasync, "makes a donated file's data durable");
    ALLOW(list, flock, "shares a guest's lock on a donated file with the host");
    ALLOW(list, ppoll, "tests a descriptor's readiness");
    ALLOW(list, fcntl, "learns a stream's access mode", ARGUMENT_IS(1, F_GETFL));
    ALLOW(list, fcntl, "seals a memory file", ARGUMENT_IS(1, F_ADD_SEALS));
    ALLOW(list, fcntl, "reads a memory file's seals", ARGUMENT_IS(1, F_GET_SEALS));
    ALLOW(list, fcntl, "shares a guest's record lock with the host", ARGUMENT_IS(1, F_OFD_SETLK));
    ALLOW(list, fcntl, "finds a record lock of the host's", ARGUMENT_IS(1, F_OFD_GETLK));
    ALLOW(list, ioctl, "counts a stream's unread bytes", ARGUMENT_IS(1, FIONREAD));
    ALLOW(list, ioctl, "reads a terminal's modes", ARGUMENT_IS(1, TCGETS));
    ALLOW(list, ioctl, "sets a terminal's modes", ARGUMENT_IS(1, TCSETS));
    ALLOW(list, ioctl, "sets a terminal's modes after its output", ARGUMENT_IS(1, TCSETSW));
    ALLOW(list, ioctl, "sets a terminal's modes and drops its input", ARGUMENT_IS(1, TCSETSF));
    ALLOW(list, ioctl, "reads a terminal's size", ARGUMENT_IS(1, TIOCGWINSZ));
    ALLOW(list, ioctl, "sets a terminal's size", ARGUMENT_IS(1, TIOCSWINSZ));
}

static void allow_memory(struct allowlist *list)
{
    const int data = PROT_READ | PROT_WRITE;
    const int plain = MAP_SHARED | MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE |
                      MAP_POPULATE | MAP_STACK;
    ALLOW(list, memfd_create, "backs mailboxes, shared memory and mapped tmpfs files",
          ARGUMENT_WITHIN(1, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    ALLOW(list, mmap, "maps the heap, stacks and mailboxes, never executable",
          ARGUMENT_WITHIN(2, data), ARGUMENT_WITHIN(3, plain));
    ALLOW(list, mprotect, "guards stacks and grows the heap", ARGUMENT_WITHIN(2, data));
    ALLOW(list, munmap, "frees memory");
    ALLOW(list, mremap, "resizes a large allocation", ARGUMENT_WITHIN(3, MREMAP_MAYMOVE));
    ALLOW(list, madvise, "returns unused pages", ARGUMENT_IS(2, MADV_DONTNEED));
    REFUSE(list, brk, 0, "a break of zero is how brk fails, which turns the allocator to mmap");
}

static void allow_scheduling(struct allowlist *list)
{
    const uint32_t command = (uint32_t)FUTEX_CMD_MASK;
    ALLOW(list, futex, "sleeps", ARGUMENT_MASKED(1, command, FUTEX_WAIT));
    ALLOW(list, futex, "sleeps until a deadline", ARGUMENT_MASKED(1, command, FUTEX_WAIT_BITSET));
    ALLOW(list, futex, "wakes workers and stubs", ARGUMENT_MASKED(1, command, FUTEX_WAKE));
    ALLOW(list, sched_yield, "gives way while polling");
    ALLOW(list, epoll_ctl, "watches a descriptor");
    ALLOW(list, epoll_wait, "waits for descriptors and timers");
    ALLOW(list, timerfd_settime, "arms the next timer");
    ALLOW(list, clock_gettime, "reads processor time, and clocks that the host's vDSO cannot");
    ALLOW(list, getrandom, "feeds the guest's randomness and hash keys");
    ALLOW(list, restart_syscall, "resumes a wait after the process was stopped or frozen");
    ALLOW(list, rt_sigreturn, "returns from a signal handler");
    ALLOW(list, exit_group, "ends the sandbox");
}

/* The pid namespace holds nothing but the Sentry and its stubs. */
static void allow_stubs(struct allowlist *list)
{
    ALLOW(list, process_vm_readv, "copies from a guest");
    ALLOW(list, process_vm_writev, "copies to a guest");
    ALLOW(list, kill, "ends a stub");
    ALLOW(list, tgkill, "interrupts a guest thread");
    ALLOW(list, waitid, "reaps a stub");
}

#ifdef WITH_PTRACE
/* Nothing here attaches to a process. */
static void allow_platform(struct allowlist *list)
{
#define REQUEST(name) ((struct argument_test){0, UINT64_MAX, PTRACE_##name})
    ALLOW(list, ptrace, "runs guest code (SYSEMU)", REQUEST(SYSEMU));
    ALLOW(list, ptrace, "runs the stub's code (CONT)", REQUEST(CONT));
    ALLOW(list, ptrace, "reads registers (GETREGS)", REQUEST(GETREGS));
    ALLOW(list, ptrace, "sets them (SETREGS)", REQUEST(SETREGS));
    ALLOW(list, ptrace, "reads the FPU (GETREGSET)", REQUEST(GETREGSET),
          ARGUMENT_IS(2, NT_X86_XSTATE));
    ALLOW(list, ptrace, "sets it (SETREGSET)", REQUEST(SETREGSET), ARGUMENT_IS(2, NT_X86_XSTATE));
    ALLOW(list, ptrace, "describes a call (GET_SYSCALL_INFO)", REQUEST(GET_SYSCALL_INFO));
    ALLOW(list, ptrace, "describes a fault (GETSIGINFO)", REQUEST(GETSIGINFO));
    ALLOW(list, ptrace, "names a new stub (GETEVENTMSG)", REQUEST(GETEVENTMSG));
    ALLOW(list, sendmsg, "gives a stub a file to map, by one socket pair",
          ARGUMENT_IS(0, PTRACE_FILES_FD), ARGUMENT_IS(2, 0));
    /* No donated socket can ever take that one's number. */
    _Static_assert(PTRACE_FILES_FD == 0, "every other descriptor has some bit set");
    for (uint64_t bit = 1; bit <= UINT32_MAX; bit <<= 1)
        ALLOW(list, close, "releases any descriptor but that socket", ARGUMENT_MASKED(0, bit, bit));
}
#else
static void allow_platform(struct allowlist *list)
{
    ALLOW(list, ioctl, "takes a stub's request", ARGUMENT_IS(1, SECCOMP_IOCTL_NOTIF_RECV));
    ALLOW(list, ioctl, "answers a stub's request", ARGUMENT_IS(1, SECCOMP_IOCTL_NOTIF_SEND));
    ALLOW(list, ioctl, "gives a stub a file to map", ARGUMENT_IS(1, SECCOMP_IOCTL_NOTIF_ADDFD));
}
#endif

#ifdef WITH_NETWORK
/* None of these can choose where a donated socket leads. */
static void allow_donated_sockets(struct allowlist *list)
{
    ALLOW(list, sendto, "sends on a donated connection, with no address and no MSG_FASTOPEN",
          ARGUMENT_WITHIN(3, MSG_NOSIGNAL | MSG_MORE | MSG_OOB), ARGUMENT_IS_NULL(4));
    ALLOW(list, shutdown, "ends one direction of a donated connection");
    ALLOW(list, getsockopt, "takes a connection's error", ARGUMENT_IS(1, SOL_SOCKET),
          ARGUMENT_IS(2, SO_ERROR));
    ALLOW(list, getsockopt, "describes a connection", ARGUMENT_IS(1, SOL_TCP),
          ARGUMENT_IS(2, TCP_INFO));
#define GOFER_OPTION(level, name)
#define STREAM_OPTION(level, name) \
    ALLOW(list, setsockopt, "sets " #name, ARGUMENT_IS(1, level), ARGUMENT_IS(2, name));
#include "abi/wire/network_options.def"
}
#endif

void allowlist_describe(struct allowlist *list)
{
    allow_descriptors(list);
    allow_memory(list);
    allow_scheduling(list);
    allow_stubs(list);
    allow_platform(list);
#ifdef WITH_NETWORK
    allow_donated_sockets(list);
#endif
}
