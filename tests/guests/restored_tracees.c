/* A tracee in each kind of stop, across a checkpoint. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "tests/guests/scenes.h"

#define REGISTER(name) offsetof(struct user_regs_struct, name)

static pid_t start_tracee(void (*body)(void), long options)
{
    pid_t tracee = IN_CHILD(MUST(ptrace(PTRACE_TRACEME)); MUST(kill(getpid(), SIGSTOP)); body());
    EXPECT_EQUAL(WSTOPSIG(wait_status(tracee, 0)), SIGSTOP);
    MUST(ptrace(PTRACE_SETOPTIONS, tracee, 0, options));
    return tracee;
}

static void run_to(pid_t tracee, enum __ptrace_request how, int report)
{
    MUST(ptrace(how, tracee, 0, 0));
    EXPECT_EQUAL(wait_status(tracee, __WALL) >> 8, report);
}

static void run_to_event(pid_t tracee, int event)
{
    run_to(tracee, PTRACE_CONT, SIGTRAP | event << 8);
}

static void finish(pid_t tracee, int code)
{
    MUST(ptrace(PTRACE_DETACH, tracee, 0, 0));
    EXPECT_EXIT(tracee, code);
}

static void exit_with_umask(void)
{
    _exit((int)syscall(SYS_umask, 0));
}

static void at_call_entry(void)
{
    syscall(SYS_umask, 5);
    pid_t tracee = start_tracee(exit_with_umask, 0);
    run_to(tracee, PTRACE_SYSCALL, SIGTRAP);
    await_checkpoint();
    run_to(tracee, PTRACE_SYSCALL, SIGTRAP);
    finish(tracee, 5);
}

static void at_call_exit(void)
{
    pid_t tracee = start_tracee(exit_with_umask, 0);
    run_to(tracee, PTRACE_SYSCALL, SIGTRAP);
    run_to(tracee, PTRACE_SYSCALL, SIGTRAP);
    await_checkpoint();
    MUST(ptrace(PTRACE_POKEUSER, tracee, REGISTER(rax), 6));
    finish(tracee, 6);
}

static void in_a_watched_call(void)
{
    pid_t tracee = start_tracee(sleep_forever, 0);
    run_to(tracee, PTRACE_SYSCALL, SIGTRAP);
    MUST(ptrace(PTRACE_SYSCALL, tracee, 0, 0));
    wait_until_asleep(tracee);
    await_checkpoint();
    EXPECT_EQUAL(waitpid(tracee, NULL, WNOHANG), 0);
    MUST(kill(tracee, SIGUSR1));
    EXPECT_EQUAL(WSTOPSIG(wait_status(tracee, 0)), SIGTRAP);
    kill_and_reap(tracee);
}

static void at_a_signal(void)
{
    pid_t tracee = start_tracee(sleep_forever, 0);
    await_checkpoint();
    MUST(ptrace(PTRACE_DETACH, tracee, 0, SIGUSR2));
    EXPECT_KILLED(tracee, SIGUSR2);
}

static void ask_the_tracer(void)
{
    struct sock_filter code = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRACE);
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &code}));
    _exit(8);
}

static void at_a_filtered_call(void)
{
    pid_t tracee = start_tracee(ask_the_tracer, PTRACE_O_TRACESECCOMP);
    run_to_event(tracee, PTRACE_EVENT_SECCOMP);
    await_checkpoint();
    MUST(ptrace(PTRACE_CONT, tracee, 0, 0));
    EXPECT_EXIT(tracee, 8);
}

static void have_a_vfork_child(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(9);
    EXPECT_EXIT(child, 9);
}

static void at_a_vfork(void)
{
    pid_t tracee = start_tracee(have_a_vfork_child, PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE);
    run_to_event(tracee, PTRACE_EVENT_VFORK);
    await_checkpoint();
    unsigned long child = 0;
    MUST(ptrace(PTRACE_GETEVENTMSG, tracee, 0, &child));
    EXPECT_EQUAL(WSTOPSIG(wait_status((pid_t)child, __WALL)), SIGSTOP);
    MUST(ptrace(PTRACE_DETACH, child, 0, 0));
    run_to_event(tracee, PTRACE_EVENT_VFORK_DONE);
    finish(tracee, 0);
}

static void run_false(void)
{
    execlp("false", "false", NULL);
}

static void at_an_exec(void)
{
    pid_t tracee = start_tracee(run_false, PTRACE_O_TRACEEXEC);
    run_to_event(tracee, PTRACE_EVENT_EXEC);
    await_checkpoint();
    finish(tracee, 1);
}

static void at_the_exit(void)
{
    pid_t tracee = start_tracee(run_false, PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT);
    run_to_event(tracee, PTRACE_EVENT_EXEC);
    run_to_event(tracee, PTRACE_EVENT_EXIT);
    await_checkpoint();
    MUST(ptrace(PTRACE_CONT, tracee, 0, 0));
    EXPECT_EXIT(tracee, 1);
}

SCENES_MAIN(CASE(at_call_entry), CASE(at_call_exit), CASE(in_a_watched_call), CASE(at_a_signal),
            CASE(at_a_filtered_call), CASE(at_a_vfork), CASE(at_an_exec), CASE(at_the_exit))
