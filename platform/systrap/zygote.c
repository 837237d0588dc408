/*
 * The first stub, which all others are forked from. It starts as a fork of the Sentry, made before
 * the Sentry is locked down, and keeps nothing of it: no memory and no descriptor.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "platform/base/syscall.h"
#include "platform/systrap/images.h"
#include "platform/systrap/internal.h"

enum { GUEST_NICENESS = 6 };

/* Once the Sentry has a notification, only death takes it back. */
#define FILTER_FLAGS (SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)

struct installable_filter {
    struct sock_fprog header;
    struct sock_filter
        program[(STUB_FILTER_BYTES - sizeof(struct sock_fprog)) / sizeof(struct sock_filter)];
};

static struct installable_filter *filter_place(void)
{
    return (struct installable_filter *)(STUB_VDSO - STUB_FILTER_BYTES);
}

static int64_t map_fixed_parts(int time_page_fd, int bells_fd)
{
    TRY(zygote_map_fixed_parts(stub_image, time_page_fd));
    struct installable_filter *filter = filter_place();
    filter->header.filter = filter->program;
    filter->header.len =
        (uint16_t)stub_filter_build(filter->program, ARRAY_LENGTH(filter->program));
    return HOST_SYSCALL(SYS_mmap, STUB_BELLS, STUB_BELLS_BYTES, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_FIXED_NOREPLACE, bells_fd, 0);
}

static int64_t install_handlers(void)
{
    stack_t stack = {.ss_sp = (void *)SLOTS_BASE, .ss_size = SLOT_STACK_BYTES};
    TRY(HOST_SYSCALL(SYS_sigaltstack, &stack, NULL));
    return zygote_catch_signals(stub_signal_address, stub_restorer_address, SA_ONSTACK,
                                STUB_INTERRUPT_SIGNAL);
}

static int64_t become_zygote(int time_page_fd, int bells_fd, uint64_t nonce)
{
    TRY(map_fixed_parts(time_page_fd, bells_fd));
    TRY(zygote_settle());
    /* A woken guest then never preempts the worker that woke it, which others may be waiting on. */
    HOST_SYSCALL(SYS_sched_setscheduler, 0, SCHED_BATCH, &(struct sched_param){0});
    /* The host then finds the poller's processor the fuller one, and keeps guests off it. */
    HOST_SYSCALL(SYS_setpriority, PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + GUEST_NICENESS);
    TRY(install_handlers());
    TRY(HOST_SYSCALL(SYS_close_range, 0, ~0U, 0));
    __asm__ volatile("jmp *%0" ::"r"(stub_boot_address), "D"(filter_place()), "S"(FILTER_FLAGS),
                     "d"(nonce)
                     : "memory");
    __builtin_unreachable();
}

/* With every descriptor closed, the listener is the first one that the zygote gets. */
static int fetch_listener(int pidfd, const char **step)
{
    for (;;) {
        siginfo_t ended = {0};
        HOST_SYSCALL(SYS_waitid, P_PIDFD, pidfd, &ended, WEXITED | WNOHANG);
        *step = "setting up the stub and its seccomp filter (that needs Linux 5.19 or later, "
                "and no outer seccomp listener; otherwise try --platform=ptrace)";
        if (ended.si_pid)
            return ended.si_code == CLD_EXITED && ended.si_status ? -ended.si_status : -ESRCH;
        *step = "reaching into the stub (kernel.yama.ptrace_scope must be 0 or 1; "
                "where pidfd_getfd is forbidden, try --platform=ptrace)";
        int listener = (int)HOST_SYSCALL(SYS_pidfd_getfd, pidfd, STUB_FILE_SLOT, 0);
        if (listener != -EBADF && listener != -ESRCH)
            return listener;
        HOST_SYSCALL(SYS_sched_yield);
    }
}

int zygote_fork(int time_page_fd, int bells_fd, uint64_t nonce, const char **step)
{
    *step = "forking the stub";
    int closed[2] = {-1, -1};
    TRY((int)HOST_SYSCALL(SYS_pipe2, closed, O_CLOEXEC));
    int pidfd = -1;
    int result = (int)HOST_SYSCALL(SYS_clone, CLONE_PIDFD | SIGCHLD, NULL, &pidfd);
    if (result == 0)
        HOST_SYSCALL(SYS_exit_group, -become_zygote(time_page_fd, bells_fd, nonce));
    host_close(closed[1]);
    if (result > 0) {
        char nothing = 0;
        while (host_read(closed[0], SPAN_OF(nothing), HOST_OWN_POSITION, 0) == -EINTR)
            continue;
        result = fetch_listener(pidfd, step);
        host_close(pidfd);
    }
    host_close(closed[0]);
    return result;
}
