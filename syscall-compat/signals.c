/* Sending, blocking, queueing and waiting for signals; signalfd and pidfds. */
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "syscall-compat/tasks.h"

static volatile sig_atomic_t calls;
static volatile pid_t handled_by;
static siginfo_t seen[8];
static sigset_t mask_in_handler;

static void record(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    sigprocmask(SIG_BLOCK, NULL, &mask_in_handler);
    seen[calls] = *info;
    handled_by = gettid();
    calls++;
}

static int is_pending(int signal)
{
    sigset_t set;
    MUST(sigpending(&set));
    return sigismember(&set, signal);
}

static void bad_arguments_are_refused(void)
{
    long zeros[4] = {0};
    EXPECT_ERROR(syscall(SYS_rt_sigaction, SIGKILL, zeros, NULL, 8), EINVAL);
    EXPECT_ERROR(syscall(SYS_rt_sigaction, 65, NULL, zeros, 8), EINVAL);
    EXPECT_ERROR(syscall(SYS_rt_sigaction, SIGINT, NULL, zeros, 16), EINVAL);
    EXPECT_ERROR(syscall(SYS_rt_sigaction, SIGINT, 8, NULL, 8), EFAULT);
    EXPECT_ERROR(syscall(SYS_rt_sigprocmask, 9, zeros, NULL, 8), EINVAL);
    EXPECT_ERROR(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, 8, 8), EFAULT);
    EXPECT_ERROR(kill(getpid(), 65), EINVAL);
    EXPECT_ERROR(tgkill(getppid(), gettid(), 0), ESRCH);
    EXPECT_ERROR(tgkill(0, gettid(), 0), EINVAL);
    siginfo_t forged = {.si_code = SI_USER};
    EXPECT_ERROR(syscall(SYS_rt_sigqueueinfo, getppid(), 0, &forged), EPERM);
    become_nobody();
    EXPECT_ERROR(kill(getppid(), 0), EPERM);
}

static void action_flags_shape_the_handler(void)
{
    handle(SIGUSR1, record, 0);
    MUST(kill(getpid(), SIGUSR1));
    EXPECT(seen[0].si_code == SI_USER && seen[0].si_pid == getpid());
    EXPECT(sigismember(&mask_in_handler, SIGUSR1));
    handle(SIGUSR1, record, SA_NODEFER | SA_RESETHAND);
    MUST(raise(SIGUSR1));
    EXPECT_EQUAL(seen[1].si_code, SI_TKILL);
    EXPECT(!sigismember(&mask_in_handler, SIGUSR1));
    EXPECT(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
}

static void only_real_time_signals_queue(void)
{
    const int signals[] = {SIGUSR1, SIGRTMIN};
    for (int index = 0; index < 2; index++) {
        handle(signals[index], record, 0);
        mask_signal(SIG_BLOCK, signals[index]);
        for (int value = 0; value < 3; value++)
            MUST(sigqueue(getpid(), signals[index], (union sigval){value}));
        EXPECT(is_pending(signals[index]));
        mask_signal(SIG_UNBLOCK, signals[index]);
    }
    EXPECT_EQUAL(calls, 4);
    for (int value = 0; value < 3; value++)
        EXPECT_EQUAL(seen[1 + value].si_value.sival_int, value);

    MUST(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}));
    EXPECT_ERROR(sigqueue(getpid(), SIGRTMIN, (union sigval){0}), EAGAIN);
    MUST(kill(getpid(), SIGRTMIN));
    EXPECT_EQUAL(calls, 5);
}

static void expect_nothing_pending(void)
{
    EXPECT(!is_pending(SIGUSR1));
}

static void pending_signals_can_be_discarded(void)
{
    mask_signal(SIG_BLOCK, SIGUSR1);
    MUST(raise(SIGUSR1));
    EXPECT_EXIT(spawn(expect_nothing_pending), 0);
    EXPECT(signal(SIGUSR1, SIG_IGN) != SIG_ERR);
    expect_nothing_pending();
    mask_signal(SIG_BLOCK, SIGTSTP);
    mask_signal(SIG_BLOCK, SIGCONT);
    MUST(raise(SIGTSTP));
    MUST(raise(SIGCONT));
    EXPECT(!is_pending(SIGTSTP) && is_pending(SIGCONT));
    MUST(raise(SIGTSTP));
    EXPECT(is_pending(SIGTSTP) && !is_pending(SIGCONT));
}

static void temporary_masks_are_restored(void)
{
    sigset_t none;
    sigemptyset(&none);
    handle(SIGUSR1, record, SA_RESTART);
    mask_signal(SIG_BLOCK, SIGUSR1);
    MUST(raise(SIGUSR1));
    EXPECT_ERROR(sigsuspend(&none), EINTR);
    MUST(raise(SIGUSR1));
    EXPECT_EQUAL(calls, 1);
    EXPECT_ERROR(ppoll(NULL, 0, NULL, &none), EINTR);
    MUST(raise(SIGUSR1));
    EXPECT_EQUAL(calls, 2);
}

static void signal_sleeping_parent(void)
{
    wait_until_asleep(getppid());
    MUST(kill(getppid(), SIGTERM));
}

static void sigtimedwait_takes_or_times_out(void)
{
    sigset_t set = only_signal(SIGTERM);
    mask_signal(SIG_BLOCK, SIGTERM);
    EXPECT_ERROR(sigtimedwait(&set, NULL, &(struct timespec){0, 1000}), EAGAIN);
    EXPECT_ERROR(sigtimedwait(&set, NULL, &(struct timespec){0, -1}), EINVAL);
    pid_t child = spawn(signal_sleeping_parent);
    EXPECT_EQUAL(await_signal(SIGTERM).si_pid, child);

    set = only_signal(SIGUSR1);
    handle(SIGTERM, record, SA_RESTART);
    mask_signal(SIG_UNBLOCK, SIGTERM);
    EXPECT_EXIT(child, 0);
    spawn(signal_sleeping_parent);
    EXPECT_ERROR(sigwaitinfo(&set, NULL), EINTR);
}

static void *accept_signal(void *tid)
{
    *(pid_t *)tid = gettid();
    mask_signal(SIG_UNBLOCK, SIGUSR1);
    while (!calls)
        continue;
    return NULL;
}

static void a_thread_that_does_not_block_gets_it(void)
{
    pid_t tid = 0;
    handle(SIGUSR1, record, 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    MUST(raise(SIGUSR1));
    pthread_t thread = start_thread(accept_signal, &tid);
    usleep(10000);
    EXPECT_EQUAL(calls, 0);
    MUST(kill(getpid(), SIGUSR1));
    pthread_join(thread, NULL);
    EXPECT_EQUAL(handled_by, tid);
    EXPECT(is_pending(SIGUSR1));
}

/* Sends eight signals. Another thread that happens to be awake, as after a thaw, can take one. */
static void expect_most_handled_here(void (*send)(int round))
{
    int handled_here = 0;
    for (int round = 0; round < 8; round++) {
        send(round);
        while (calls == round)
            usleep(1000);
        handled_here += handled_by == gettid();
    }
    EXPECT(handled_here > 4);
}

static void stop_or_kill_a_child(int round)
{
    static pid_t child;
    if (round % 2 == 0)
        child = spawn(sleep_forever);
    MUST(kill(child, round % 2 ? SIGKILL : SIGSTOP));
}

static void *fork_and_hear_of_it(void *unused)
{
    expect_most_handled_here(stop_or_kill_a_child);
    return unused;
}

static void the_thread_that_forked_gets_sigchld(void)
{
    handle(SIGCHLD, record, SA_RESTART);
    pthread_join(start_thread(fork_and_hear_of_it, NULL), NULL);
}

static void kill_own_id(int round)
{
    (void)round;
    MUST(kill(gettid(), SIGUSR1));
}

static void *kill_by_own_id(void *unused)
{
    expect_most_handled_here(kill_own_id);
    return unused;
}

static void kill_prefers_the_thread_that_it_names(void)
{
    handle(SIGUSR1, record, 0);
    pthread_join(start_thread(kill_by_own_id, NULL), NULL);
}

static void signalfd_reads_pending_signals(void)
{
    sigset_t set = only_signal(SIGRTMIN);
    struct signalfd_siginfo records[3];
    int fd = MUST(signalfd(-1, &set, SFD_NONBLOCK));
    mask_signal(SIG_BLOCK, SIGRTMIN);
    EXPECT_ERROR(read(fd, records, sizeof(records)), EAGAIN);
    EXPECT_ERROR(read(fd, records, 1), EINVAL);
    EXPECT_ERROR(signalfd(MUST(open(".", O_RDONLY)), &set, 0), EINVAL);
    MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){5}));
    MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){6}));
    EXPECT_EQUAL(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 1);
    EXPECT_EQUAL(read(fd, records, sizeof(records)), 2 * sizeof(records[0]));
    EXPECT(records[1].ssi_int == 6 && records[1].ssi_code == SI_QUEUE);
}

static void signalfd_wakes_epoll_and_readers(void)
{
    sigset_t set = only_signal(SIGTERM);
    struct signalfd_siginfo taken;
    struct epoll_event event = {.events = EPOLLIN};
    mask_signal(SIG_BLOCK, SIGTERM);
    int fd = MUST(signalfd(-1, &set, 0));
    int epoll = MUST(epoll_create1(0));
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
    spawn(signal_sleeping_parent);
    EXPECT_EQUAL(epoll_wait(epoll, &event, 1, -1), 1);
    MUST(read(fd, &taken, sizeof(taken)));

    set = only_signal(SIGCHLD);
    MUST(wait(NULL));
    mask_signal(SIG_BLOCK, SIGCHLD);
    EXPECT_EQUAL(signalfd(fd, &set, 0), fd);
    pid_t child = spawn(signal_sleeping_parent);
    MUST(read(fd, &taken, sizeof(taken)));
    EXPECT(taken.ssi_pid == (unsigned)child && taken.ssi_code == CLD_EXITED);
}

static void pidfds_follow_a_process(void)
{
    int file = MUST(open("file", O_CREAT | O_WRONLY, 0644));
    pid_t child = spawn(sleep_forever);
    int fd = MUST(pidfd_open(child, PIDFD_NONBLOCK));
    struct pollfd watched = {fd, POLLIN, 0};
    siginfo_t info;
    EXPECT_EQUAL(fcntl(fd, F_GETFD), FD_CLOEXEC);
    EXPECT_EQUAL(poll(&watched, 1, 0), 0);
    EXPECT_ERROR(waitid(P_PIDFD, fd, &info, WEXITED), EAGAIN);
    EXPECT_EQUAL(write(MUST(pidfd_getfd(fd, file, 0)), "abc", 3), 3);
    EXPECT_EQUAL(lseek(file, 0, SEEK_CUR), 3);
    EXPECT_ERROR(pidfd_send_signal(file, SIGTERM, NULL, 0), EBADF);
    MUST(pidfd_send_signal(fd, SIGTERM, NULL, 0));
    EXPECT_EQUAL(poll(&watched, 1, -1), 1);
    MUST(waitid(P_PIDFD, fd, &info, WEXITED));
    EXPECT_EQUAL(info.si_status, SIGTERM);
    EXPECT_ERROR(pidfd_send_signal(fd, 0, NULL, 0), ESRCH);
    EXPECT_ERROR(pidfd_open(child, 0), ESRCH);
}

/* Each signal that it raised would make it ready again. */
static void signalfd_signals_no_owner(void)
{
    sigset_t set = only_signal(SIGRTMIN);
    MUST(sigprocmask(SIG_BLOCK, &set, NULL));
    int fd = MUST(signalfd(-1, &set, 0));
    MUST(fcntl(fd, F_SETOWN, getpid()));
    MUST(fcntl(fd, F_SETSIG, SIGRTMIN));
    MUST(fcntl(fd, F_SETFL, O_ASYNC));
    MUST(kill(getpid(), SIGRTMIN));
    struct signalfd_siginfo records[2];
    EXPECT_EQUAL(read(fd, records, sizeof(records)), sizeof(records[0]));
    EXPECT(!(MUST(fcntl(fd, F_GETFL)) & O_ASYNC));
    EXPECT_ERROR(ioctl(fd, FIOASYNC, &(int){1}), ENOTTY);
}

TEST_MAIN(CASE(bad_arguments_are_refused), CASE(action_flags_shape_the_handler),
          CASE(only_real_time_signals_queue), CASE(pending_signals_can_be_discarded),
          CASE(temporary_masks_are_restored), CASE(sigtimedwait_takes_or_times_out),
          CASE(a_thread_that_does_not_block_gets_it), CASE(signalfd_reads_pending_signals),
          CASE(signalfd_wakes_epoll_and_readers), CASE(pidfds_follow_a_process),
          CASE(signalfd_signals_no_owner), CASE(the_thread_that_forked_gets_sigchld),
          CASE(kill_prefers_the_thread_that_it_names))
