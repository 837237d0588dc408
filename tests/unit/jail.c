/* Code that runs in the Sentry's place, under the very jail that the Sentry has. */
#include "sentry/boot/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/ptrace.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "abi/linux/address.h"
#include "platform/base/syscall.h"
#include "platform/ptrace/ptrace.h"
#include "tests/unit/unit.h"

enum { X32_BIT = 0x40000000, I386_EXIT = 1, NOT_JAILED = 200, BAD_FD = -1 };

enum layers { WITHOUT_FILTER, WHOLE_JAIL, WHOLE_JAIL_ON_PTRACE };

struct attempt {
    const char *what;
    int64_t number; /* or THROUGH_I386 */
    uint64_t arguments[6];
    int error; /* if it is not killed */
};

#define THROUGH_I386 (-1)
#define POINTER(to) ((uintptr_t)(to))

static int64_t make_attempt(const struct attempt *attempt)
{
    const uint64_t *arguments = attempt->arguments;
    if (attempt->number == THROUGH_I386)
        __asm__ volatile("int $0x80" : : "a"(I386_EXIT), "b"(0));
    return HOST_SYSCALL(attempt->number, arguments[0], arguments[1], arguments[2], arguments[3],
                        arguments[4], arguments[5]);
}

/* Gives the wait status of a jailed process that exits with the attempt's errno. */
static int status_after(const struct attempt *attempt, enum layers layers)
{
    SCOPED_TEXT(error);
    int parent = -1;
    pid_t pid = sentry_jail_fork(&parent, &error);
    if (pid == 0) {
        const char *step = NULL;
        if (sentry_jail_enter(parent, &step) < 0 ||
            (layers != WITHOUT_FILTER &&
             sentry_jail_seal(layers == WHOLE_JAIL_ON_PTRACE, false, &step) < 0))
            HOST_SYSCALL(SYS_exit_group, NOT_JAILED);
        HOST_SYSCALL(SYS_exit_group, -MIN(make_attempt(attempt), (int64_t)0));
    }
    ck_assert_msg(pid > 0, "%s", error.data);
    int status = 0;
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    return status;
}

static void expect_errors(const struct attempt *attempts, size_t count, enum layers layers)
{
    for (size_t index = 0; index < count; index++) {
        int status = status_after(&attempts[index], layers);
        ck_assert_msg(WIFEXITED(status) && WEXITSTATUS(status) == attempts[index].error,
                      "%s: status %#x", attempts[index].what, status);
    }
}

START_TEST(the_filter_kills_for_any_other_call)
{
    const int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;
    const struct attempt attempts[] = {
        {"openat", SYS_openat, {AT_FDCWD, POINTER("/")}, 0},
        {"openat2", SYS_openat2, {AT_FDCWD, POINTER("/")}, 0},
        {"open_by_handle_at", SYS_open_by_handle_at, {BAD_FD}, 0},
        {"newfstatat", SYS_newfstatat, {AT_FDCWD, POINTER("/")}, 0},
        {"socket", SYS_socket, {AF_INET, SOCK_STREAM}, 0},
        {"socketpair", SYS_socketpair, {AF_UNIX, SOCK_STREAM}, 0},
        {"connect", SYS_connect, {BAD_FD}, 0},
        {"sendmsg", SYS_sendmsg, {BAD_FD}, 0},
        {"execve", SYS_execve, {POINTER("/absent")}, 0},
        {"execveat", SYS_execveat, {BAD_FD, POINTER("")}, 0},
        {"clone", SYS_clone, {SIGCHLD}, 0},
        {"unshare", SYS_unshare, {CLONE_NEWUSER}, 0},
        {"io_uring_setup", SYS_io_uring_setup, {0}, 0},
        {"pushing terminal input", SYS_ioctl, {BAD_FD, TIOCSTI}, 0},
        {"asking for SIGIO", SYS_fcntl, {BAD_FD, F_SETOWN}, 0},
        {"an x32 call", X32_BIT | SYS_close, {BAD_FD}, 0},
        {"an i386 call", THROUGH_I386, {0}, 0},
#ifndef INSTRUMENTED_BUILD
        {"open", SYS_open, {POINTER("/")}, 0},
        {"write", SYS_write, {BAD_FD}, 0},
        {"getpid", SYS_getpid, {0}, 0},
        {"mapping code", SYS_mmap, {0, PAGE_BYTES, PROT_READ | PROT_EXEC, anonymous, BAD_FD}, 0},
        {"making data into code", SYS_mprotect, {0, PAGE_BYTES, PROT_EXEC}, 0},
#endif
        {"remap_file_pages", SYS_remap_file_pages, {0, PAGE_BYTES, 0, 0, anonymous}, 0},
    };
    for (size_t index = 0; index < ARRAY_LENGTH(attempts); index++) {
        int status = status_after(&attempts[index], WHOLE_JAIL);
        /* A host without the 32-bit entry point faults before the filter sees the call. */
        bool faulted = attempts[index].number == THROUGH_I386 && WTERMSIG(status) == SIGSEGV;
        ck_assert_msg(WIFSIGNALED(status) && (WTERMSIG(status) == SIGSYS || faulted),
                      "%s: status %#x", attempts[index].what, status);
    }
}
END_TEST

START_TEST(the_filter_lets_listed_calls_through)
{
    const struct attempt attempts[] = {
        {"close", SYS_close, {BAD_FD}, EBADF},
        {"ioctl", SYS_ioctl, {BAD_FD, FIONREAD}, EBADF},
        {"mmap", SYS_mmap, {0, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, BAD_FD}, 0},
        {"probing for other processes", SYS_kill, {-1, 0}, ESRCH},
    };
    expect_errors(attempts, ARRAY_LENGTH(attempts), WHOLE_JAIL);
}
END_TEST

START_TEST(on_ptrace_it_attaches_to_nothing_and_sends_on_one_socket)
{
    const struct attempt fatal[] = {
        {"attaching", SYS_ptrace, {PTRACE_SEIZE, 1}, 0},
        {"forcing a write", SYS_ptrace, {PTRACE_POKETEXT, 1}, 0},
        {"another socket", SYS_sendmsg, {BAD_FD}, 0},
        {"freeing the socket's number", SYS_close, {PTRACE_FILES_FD}, 0},
        {"the same with high bits", SYS_close, {UINT64_C(1) << 32 | PTRACE_FILES_FD}, 0},
    };
    for (size_t index = 0; index < ARRAY_LENGTH(fatal); index++) {
        int status = status_after(&fatal[index], WHOLE_JAIL_ON_PTRACE);
        ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS, "%s: status %#x",
                      fatal[index].what, status);
    }
    const struct attempt allowed[] = {
        {"close", SYS_close, {BAD_FD}, EBADF},
        {"resuming", SYS_ptrace, {PTRACE_SYSEMU, 2}, ESRCH},
    };
    expect_errors(allowed, ARRAY_LENGTH(allowed), WHOLE_JAIL_ON_PTRACE);
}
END_TEST

START_TEST(the_other_layers_hold_without_the_filter)
{
    const struct attempt attempts[] = {
        {"a host file", SYS_open, {POINTER("/etc/passwd")}, ENOENT},
        {"a file above the root", SYS_open, {POINTER("../../proc")}, ENOENT},
        {"a host program", SYS_execve, {POINTER("/bin/sh")}, ENOENT},
        {"a new file", SYS_mkdir, {POINTER("/new")}, EROFS},
        {"a new root", SYS_chroot, {POINTER("/")}, EPERM},
        {"a raw socket", SYS_socket, {AF_INET, SOCK_RAW, 1}, EPERM},
        {"a user namespace", SYS_unshare, {CLONE_NEWUSER}, EPERM},
        {"a mount namespace", SYS_unshare, {CLONE_NEWNS}, EPERM},
    };
    expect_errors(attempts, ARRAY_LENGTH(attempts), WITHOUT_FILTER);
}
END_TEST

UNIT_MAIN("jail", the_filter_kills_for_any_other_call, the_filter_lets_listed_calls_through,
          on_ptrace_it_attaches_to_nothing_and_sends_on_one_socket,
          the_other_layers_hold_without_the_filter)
