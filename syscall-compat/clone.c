/* fork, vfork, clone, clone3, unshare, exit and wait. */
#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/kcmp.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <xmmintrin.h>

#include "syscall-compat/tasks.h"

static _Alignas(16) char stack[65536];
static volatile int shared;

static pid_t clone_to(int (*body)(void *), int flags)
{
    return MUST(clone(body, stack + sizeof(stack), flags, NULL));
}

static int set_shared(void *unused)
{
    (void)unused;
    shared = 1;
    return 7;
}

static void fork_copies_memory_and_fpu_state(void)
{
    pid_t parent = getpid();
    unsigned control = _mm_getcsr() | _MM_ROUND_UP;
    _mm_setcsr(control);
    pid_t child = MUST(fork());
    if (child == 0) {
        shared = 1;
        _exit(getppid() == parent && gettid() == getpid() && _mm_getcsr() == control ? 0x12a : 1);
    }
    EXPECT_EXIT(child, 0x2a);
    EXPECT_EQUAL(shared, 0);
    EXPECT_ERROR(wait(NULL), ECHILD);
}

static int set_shared_slowly(void *unused)
{
    usleep(20000);
    return set_shared(unused);
}

static int see_parent_suspended(void *unused)
{
    wait_for_state(getppid(), 'D');
    return set_shared(unused);
}

static void vfork_suspends_the_parent(void)
{
    pid_t child = clone_to(see_parent_suspended, CLONE_VM | CLONE_VFORK | SIGCHLD);
    EXPECT_EQUAL(shared, 1);
    EXPECT_EXIT(child, 7);
    child = vfork();
    if (child == 0)
        _exit(3);
    EXPECT_EXIT(MUST(child), 3);
}

static int change_shared_things(void *unused)
{
    (void)unused;
    umask(077);
    (void)signal(SIGUSR1, SIG_IGN);
    return dup2(0, 100) != 100;
}

static void flags_choose_what_is_shared(void)
{
    EXPECT_EXIT(clone_to(change_shared_things, SIGCHLD), 0);
    EXPECT_EQUAL(umask(022), 022);
    EXPECT_ERROR(close(100), EBADF);
    int all = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND;
    EXPECT_EXIT(clone_to(change_shared_things, all | SIGCHLD), 0);
    EXPECT_EQUAL(umask(022), 077);
    MUST(close(100));
    EXPECT(signal(SIGUSR1, SIG_DFL) == SIG_IGN);
}

static int unshare_and_change(void *unused)
{
    return unshare(CLONE_FS | CLONE_FILES) || change_shared_things(unused);
}

static void unshare_separates(void)
{
    EXPECT_EXIT(clone_to(unshare_and_change, CLONE_FS | CLONE_FILES | SIGCHLD), 0);
    EXPECT_EQUAL(umask(022), 022);
    EXPECT_ERROR(close(100), EBADF);
    EXPECT_ERROR(unshare(1), EINVAL);
    MUST(unshare(CLONE_VM));
    start_thread(thread_sleeps_forever, NULL);
    EXPECT_ERROR(unshare(CLONE_VM), EINVAL);
    become_nobody();
    EXPECT_ERROR(unshare(CLONE_NEWNET), EPERM);
}

static void bad_flags_are_refused(void)
{
    EXPECT_ERROR(syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0), EINVAL);
    EXPECT_ERROR(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0), EINVAL);
    EXPECT_ERROR(syscall(SYS_clone, CLONE_FS | CLONE_NEWNS, 0, 0, 0, 0), EINVAL);
    struct {
        struct clone_args known;
        uint64_t later;
    } arguments = {.later = 1};
    EXPECT_ERROR(syscall(SYS_clone3, &arguments, 8), EINVAL);
    EXPECT_ERROR(syscall(SYS_clone3, &arguments, sizeof(arguments)), E2BIG);
    EXPECT_ERROR(syscall(SYS_clone3, NULL, sizeof(arguments)), EFAULT);
    const struct clone_args bad[] = {{.exit_signal = 65},
                                     {.flags = SIGCHLD},
                                     {.stack_size = 4096},
                                     {.flags = CLONE_PARENT, .exit_signal = SIGCHLD}};
    for (size_t index = 0; index < sizeof(bad) / sizeof(bad[0]); index++)
        EXPECT_ERROR(syscall(SYS_clone3, &bad[index], sizeof(bad[0])), EINVAL);
    struct clone_args unwritable = {.flags = CLONE_PIDFD, .pidfd = 8};
    EXPECT_ERROR(syscall(SYS_clone3, &unwritable, sizeof(unwritable)), EFAULT);
    EXPECT_ERROR(waitpid(-1, NULL, __WALL), ECHILD);
}

static void ids_are_written_and_cleared(void)
{
    static pid_t parent_word;
    static pid_t child_word = -1;
    int flags = CLONE_VM | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD;
    pid_t child = MUST(clone(set_shared_slowly, stack + sizeof(stack), flags, NULL, &parent_word,
                             NULL, &child_word));
    EXPECT_EQUAL(parent_word, child);
    while (__atomic_load_n(&child_word, __ATOMIC_ACQUIRE))
        syscall(SYS_futex, &child_word, FUTEX_WAIT, -1, NULL);
    EXPECT_EXIT(child, 7);

    child = MUST(syscall(SYS_clone, CLONE_CHILD_SETTID | SIGCHLD, 0, 0, &child_word, 0));
    if (child == 0)
        _exit(child_word != gettid());
    EXPECT_EXIT(child, 0);
    EXPECT_EQUAL(child_word, 0);
}

static void other_exit_signals_need_a_flag_to_wait(void)
{
    mask_signal(SIG_BLOCK, SIGUSR2);
    pid_t child = clone_to(set_shared, SIGUSR2);
    EXPECT_EQUAL(await_signal(SIGUSR2).si_pid, child);
    EXPECT_ERROR(waitpid(child, NULL, 0), ECHILD);
    EXPECT_EQUAL(wait_status(child, __WCLONE), W_EXITCODE(7, 0));
}

static void make_sibling(void)
{
    clone_to(set_shared, CLONE_PARENT | SIGCHLD);
    EXPECT_ERROR(wait(NULL), ECHILD);
}

static void clone_parent_makes_a_sibling(void)
{
    EXPECT_EXIT(spawn(make_sibling), 0);
    int status = 0;
    MUST(wait(&status));
    EXPECT_EQUAL(status, W_EXITCODE(7, 0));
}

static void *exit_once_leader_has(void *unused)
{
    wait_for_state(getpid(), 'Z');
    _exit(9);
    return unused;
}

static void leader_exits_first(void)
{
    start_thread(exit_once_leader_has, NULL);
    syscall(SYS_exit, 1);
}

static void *spin(void *unused)
{
    for (;;)
        shared++;
    return unused;
}

static void exit_among_threads(void)
{
    start_thread(spin, NULL);
    start_thread(thread_sleeps_forever, NULL);
    while (!shared)
        usleep(100);
    _exit(5);
}

static void a_process_ends_with_its_last_thread(void)
{
    EXPECT_EXIT(spawn(leader_exits_first), 9);
    EXPECT_EXIT(spawn(exit_among_threads), 5);
}

static void *fork_and_leave(void *child)
{
    *(pid_t *)child = spawn(sleep_forever);
    return NULL;
}

static void children_outlive_the_thread_that_forked(void)
{
    pid_t child = 0;
    pthread_join(start_thread(fork_and_leave, &child), NULL);
    EXPECT_EQUAL(waitpid(child, NULL, WNOHANG), 0);
    kill_and_reap(child);
}

static void waitid_describes_and_can_peek(void)
{
    pid_t child = spawn(sleep_forever);
    siginfo_t info = {.si_signo = 1};
    MUST(waitid(P_ALL, 0, &info, WEXITED | WNOHANG));
    EXPECT_EQUAL(info.si_signo, 0);
    EXPECT_ERROR(waitid(P_ALL, 0, &info, WNOHANG), EINVAL);
    EXPECT_ERROR(waitid(P_PID, 0, &info, WEXITED), EINVAL);
    EXPECT_ERROR(waitpid(INT32_MIN, NULL, 0), ESRCH);
    EXPECT_ERROR(waitpid(-child, NULL, 0), ECHILD);
    MUST(kill(child, SIGTERM));
    MUST(waitid(P_PGID, 0, &info, WEXITED | WNOWAIT));
    EXPECT(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGTERM);
    MUST(kill(child, 0));
    EXPECT_KILLED(child, SIGTERM);
    EXPECT_ERROR(kill(child, 0), ESRCH);
}

static void ignored_children_leave_no_zombie(void)
{
    EXPECT(signal(SIGCHLD, SIG_IGN) != SIG_ERR);
    spawn(do_nothing);
    EXPECT_ERROR(wait(NULL), ECHILD);
    MUST(sigaction(SIGCHLD, &(struct sigaction){.sa_flags = SA_NOCLDWAIT}, NULL));
    spawn(do_nothing);
    EXPECT_ERROR(wait(NULL), ECHILD);
}

static void the_task_limit_holds(void)
{
    MUST(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}));
    EXPECT_EXIT(spawn(do_nothing), 0);
    become_nobody();
    EXPECT_ERROR(fork(), EAGAIN);
}

static void kcmp_tells_what_is_shared(void)
{
    pid_t self = getpid();
    int fd = MUST(open(".", O_RDONLY));
    int other = MUST(open(".", O_RDONLY));
    pid_t child = spawn(sleep_forever);
    EXPECT_EQUAL(syscall(SYS_kcmp, self, child, KCMP_FILE, fd, fd), 0);
    EXPECT_EQUAL(syscall(SYS_kcmp, self, child, KCMP_FILE, fd, other) +
                     syscall(SYS_kcmp, child, self, KCMP_FILE, other, fd),
                 3);
    EXPECT(syscall(SYS_kcmp, self, child, KCMP_VM, 0, 0) > 0);
    EXPECT_ERROR(syscall(SYS_kcmp, self, child, KCMP_FILE, fd, 999), EBADF);
    kill_and_reap(child);
}

static void segment_bases_can_be_set(void)
{
    static const long word = 0x1234;
    unsigned long base = 0;
    for (int round = 0; round < 200; round++)
        getppid();
    MUST(syscall(SYS_arch_prctl, ARCH_SET_GS, &word));
    MUST(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    EXPECT_EQUAL(base, &word);
    EXPECT(getppid() >= 0);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(base));
    EXPECT_EQUAL(base, word);
    EXPECT_ERROR(syscall(SYS_arch_prctl, ARCH_SET_FS, -4096L), EPERM);
}

TEST_MAIN(CASE(fork_copies_memory_and_fpu_state), CASE(vfork_suspends_the_parent),
          CASE(flags_choose_what_is_shared), CASE(unshare_separates), CASE(bad_flags_are_refused),
          CASE(ids_are_written_and_cleared), CASE(other_exit_signals_need_a_flag_to_wait),
          CASE(clone_parent_makes_a_sibling), CASE(a_process_ends_with_its_last_thread),
          CASE(children_outlive_the_thread_that_forked), CASE(waitid_describes_and_can_peek),
          CASE(ignored_children_leave_no_zombie), CASE(the_task_limit_holds),
          CASE(kcmp_tells_what_is_shared), CASE(segment_bases_can_be_set))
