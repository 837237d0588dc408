/* A program's own seccomp filters. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <ucontext.h>

#include "syscall-compat/tasks.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)

#define INSTALL(flags, ...)                                                         \
    ({                                                                              \
        struct sock_filter code[] = {__VA_ARGS__};                                  \
        struct sock_fprog program = {sizeof(code) / sizeof(code[0]), code};         \
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, (unsigned)(flags), &program); \
    })

static long filter_getsid(unsigned flags, unsigned action)
{
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    return INSTALL(flags, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
                   RETURN(action), RETURN(SECCOMP_RET_ALLOW));
}

static void expect_refusal(void)
{
    EXPECT_ERROR(getsid(0), EDOM);
}

static void the_harshest_and_newest_filter_wins(void)
{
    MUST(filter_getsid(0, SECCOMP_RET_ERRNO | ERANGE));
    MUST(filter_getsid(0, SECCOMP_RET_ERRNO | EDOM));
    MUST(filter_getsid(0, SECCOMP_RET_ALLOW));
    EXPECT_EQUAL(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
    expect_refusal();
    EXPECT_EXIT(spawn(expect_refusal), 0);
}

static void filters_compute(void)
{
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(INSTALL(0, LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 1, 0),
                 RETURN(SECCOMP_RET_ALLOW), LOAD(args[0]), BPF_STMT(BPF_ST, 3),
                 BPF_STMT(BPF_ALU | BPF_LSH | BPF_K, 2), BPF_STMT(BPF_LDX | BPF_MEM, 3),
                 BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0), BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 2),
                 BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO),
                 BPF_STMT(BPF_RET | BPF_A, 0)));
    EXPECT_ERROR(getsid(7), 17);
}

static void an_allowed_call_is_judged_again(void)
{
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(INSTALL(0, LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 12345, 0, 1),
                 RETURN(SECCOMP_RET_ERRNO | ERANGE), RETURN(SECCOMP_RET_ALLOW)));
    MUST(filter_getsid(0, SECCOMP_RET_ALLOW));
    MUST(getsid(0));
    EXPECT_ERROR(getsid(12345), ERANGE);
    MUST(filter_getsid(0, SECCOMP_RET_ERRNO | EDOM));
    expect_refusal();
}

static void bad_filters_are_refused(void)
{
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    const struct sock_filter bad[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 64),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 2),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, 0),
        BPF_STMT(BPF_LD | BPF_MEM, 0),
        BPF_STMT(BPF_ST, 16),
        BPF_STMT(BPF_ALU | BPF_DIV | BPF_K, 0),
        BPF_STMT(BPF_ALU | BPF_MOD | BPF_K, 2),
        BPF_STMT(BPF_JMP | BPF_JA, 1),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
    };
    for (size_t index = 0; index < sizeof(bad) / sizeof(bad[0]); index++)
        EXPECT_ERROR(INSTALL(0, bad[index], RETURN(SECCOMP_RET_ALLOW)), EINVAL);
    EXPECT_ERROR(INSTALL(0, LOAD(nr)), EINVAL);
    EXPECT_ERROR(INSTALL(1 << 20, RETURN(SECCOMP_RET_ALLOW)), EINVAL);
    EXPECT_ERROR(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL), EFAULT);
}

static void filters_need_no_new_privileges(void)
{
    become_nobody();
    if (!prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))
        EXPECT_ERROR(INSTALL(0, RETURN(SECCOMP_RET_ALLOW)), EACCES);
    MUST(filter_getsid(0, SECCOMP_RET_ALLOW));
}

static void emulate(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    EXPECT(info->si_syscall == SYS_getsid && info->si_arch == AUDIT_ARCH_X86_64);
    EXPECT_EQUAL(info->si_call_addr, registers[REG_RIP]);
    EXPECT_EQUAL(registers[REG_RAX], SYS_getsid);
    registers[REG_RAX] = info->si_errno + registers[REG_RDI];
}

static void a_trap_lets_a_handler_answer(void)
{
    handle(SIGSYS, emulate, 0);
    MUST(filter_getsid(0, SECCOMP_RET_TRAP | 1000));
    for (int round = 0; round < 300; round++)
        EXPECT_EQUAL(getsid(round), 1000 + round);
}

static unsigned kill_action;

static void *break_filter(void *unused)
{
    MUST(filter_getsid(0, kill_action));
    getsid(0);
    _exit(1);
    return unused;
}

static void break_filter_in_a_thread(void)
{
    handle(SIGSYS, emulate, 0);
    pthread_join(start_thread(break_filter, NULL), NULL);
}

static void kills_take_a_thread_or_the_process(void)
{
    MUST(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    kill_action = SECCOMP_RET_KILL_THREAD;
    EXPECT_EXIT(spawn(break_filter_in_a_thread), 0);
    kill_action = SECCOMP_RET_KILL_PROCESS;
    EXPECT_KILLED(spawn(break_filter_in_a_thread), SIGSYS);
}

static void *filter_all_threads(void *unused)
{
    EXPECT_EQUAL(filter_getsid(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_ERRNO | EDOM), 0);
    return unused;
}

static void *fail_to_filter_all_threads(void *unused)
{
    await_signal(SIGUSR1);
    EXPECT_EQUAL(filter_getsid(SECCOMP_FILTER_FLAG_TSYNC, SECCOMP_RET_ALLOW), getpid());
    return unused;
}

static void threads_can_be_synchronized(void)
{
    pthread_join(start_thread(filter_all_threads, NULL), NULL);
    expect_refusal();
    mask_signal(SIG_BLOCK, SIGUSR1);
    pthread_t thread = start_thread(fail_to_filter_all_threads, NULL);
    MUST(filter_getsid(0, SECCOMP_RET_ALLOW));
    MUST(kill(getpid(), SIGUSR1));
    pthread_join(thread, NULL);
}

static void ask_tracer(void)
{
    MUST(filter_getsid(0, SECCOMP_RET_TRACE | 5));
    EXPECT_ERROR(getsid(0), ENOSYS);
    MUST(ptrace(PTRACE_TRACEME, 0, 0, 0));
    MUST(raise(SIGSTOP));
    EXPECT_EQUAL(getsid(0), 99);
}

static void a_tracer_can_answer(void)
{
    pid_t child = spawn(ask_tracer);
    EXPECT_EQUAL(wait_status(child, 0), W_STOPCODE(SIGSTOP));
    MUST(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESECCOMP));
    MUST(ptrace(PTRACE_CONT, child, 0, 0));
    EXPECT_EQUAL(wait_status(child, 0), W_STOPCODE(SIGTRAP | PTRACE_EVENT_SECCOMP << 8));
    MUST(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.orig_rax), -1L));
    MUST(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 99L));
    MUST(ptrace(PTRACE_CONT, child, 0, 0));
    EXPECT_EXIT(child, 0);
}

static void break_strict_mode(void)
{
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
    MUST(write(STDERR_FILENO, "", 0));
    getsid(0);
    syscall(SYS_exit, 0);
}

static void strict_mode_kills(void)
{
    if (prctl(PR_GET_SECCOMP) == SECCOMP_MODE_DISABLED)
        EXPECT_KILLED(spawn(break_strict_mode), SIGKILL);
    MUST(filter_getsid(0, SECCOMP_RET_ALLOW));
    EXPECT_ERROR(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT), EINVAL);
}

TEST_MAIN(CASE(the_harshest_and_newest_filter_wins), CASE(filters_compute),
          CASE(an_allowed_call_is_judged_again), CASE(bad_filters_are_refused),
          CASE(filters_need_no_new_privileges), CASE(a_trap_lets_a_handler_answer),
          CASE(kills_take_a_thread_or_the_process), CASE(threads_can_be_synchronized),
          CASE(a_tracer_can_answer), CASE(strict_mode_kills))
