/* What the kernel keeps about processes and threads, across a checkpoint. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "tests/guests/scenes.h"

#define HOUR (3600 * SECOND)

static void family(void)
{
    pid_t session = MUST(setsid());
    pid_t stopped = IN_CHILD(setpgid(0, 0), raise(SIGSTOP), _exit(getsid(0) == session ? 3 : 1));
    pid_t zombie = IN_CHILD(_exit(7));
    pid_t reaped = spawn(do_nothing);
    int living_pidfd = (int)MUST(syscall(SYS_pidfd_open, stopped, 0));
    int reaped_pidfd = (int)MUST(syscall(SYS_pidfd_open, reaped, 0));
    pid_t headless = IN_CHILD(start_thread(thread_sleeps_forever, NULL), syscall(SYS_exit, 0));
    EXPECT_EXIT(reaped, 0);
    wait_for_state(stopped, 'T');
    wait_for_state(zombie, 'Z');
    wait_for_state(headless, 'Z');
    await_checkpoint();
    EXPECT_EQUAL(getpgid(stopped), stopped);
    EXPECT_EQUAL(WSTOPSIG(wait_status(stopped, WUNTRACED)), SIGSTOP);
    MUST(syscall(SYS_pidfd_send_signal, living_pidfd, SIGCONT, NULL, 0));
    EXPECT_ERROR(syscall(SYS_pidfd_send_signal, reaped_pidfd, SIGCONT, NULL, 0), ESRCH);
    EXPECT_EXIT(stopped, 3);
    EXPECT_EXIT(zombie, 7);
    EXPECT_EQUAL(waitpid(headless, NULL, WNOHANG), 0);
    kill_and_reap(headless);
}

static int set_after_checkpoint(void *flag)
{
    await_checkpoint();
    *(int *)flag = 1;
    return 5;
}

static void vfork_parent(void)
{
    static char stack[65536];
    int flag = 0;
    pid_t child = MUST(clone(set_after_checkpoint, stack + sizeof(stack),
                             CLONE_VM | CLONE_VFORK | SIGCHLD, &flag));
    EXPECT_EQUAL(flag, 1);
    EXPECT_EXIT(child, 5);
}

static char alternate[65536];

static void wait_in_handler(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    await_checkpoint();
    stack_t stack;
    MUST(sigaltstack(NULL, &stack));
    EXPECT(stack.ss_sp == alternate && stack.ss_flags == SS_ONSTACK);
}

static void signals(void)
{
    sigset_t real_time = block_signal(SIGRTMIN);
    int reader = MUST(signalfd(-1, &real_time, 0));
    for (int value = 0; value < 3; value++)
        MUST(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = value}));
    block_signal(SIGUSR2);
    MUST(raise(SIGUSR2));
    MUST(sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL));
    EXPECT(signal(SIGTERM, SIG_IGN) != SIG_ERR);
    handle(SIGUSR1, wait_in_handler, SA_ONSTACK);
    MUST(raise(SIGUSR1));
    MUST(raise(SIGTERM));
    EXPECT_EQUAL(await_signal(SIGUSR2).si_pid, getpid());
    for (int value = 0; value < 3; value++) {
        struct signalfd_siginfo record;
        EXPECT_EQUAL(read(reader, &record, sizeof(record)), sizeof(record));
        EXPECT_EQUAL(record.ssi_int, value);
    }
}

static void timers(void)
{
    block_signal(SIGUSR1);
    timer_t quick;
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42};
    MUST(timer_create(CLOCK_MONOTONIC, &event, &quick));
    struct itimerspec often = {timespec_of(MILLISECOND), timespec_of(1)};
    MUST(timer_settime(quick, 0, &often, NULL));
    int ticking = MUST(timerfd_create(CLOCK_MONOTONIC, 0));
    int distant = MUST(timerfd_create(CLOCK_REALTIME, 0));
    MUST(timerfd_settime(ticking, 0, &often, NULL));
    struct itimerspec later = {.it_value = time_from_now(CLOCK_REALTIME, HOUR)};
    MUST(timerfd_settime(distant, TFD_TIMER_ABSTIME, &later, NULL));
    alarm(3600);
    compute_for(20 * MILLISECOND);
    int64_t began = now_on(CLOCK_MONOTONIC);
    await_checkpoint();
    EXPECT(now_on(CLOCK_MONOTONIC) > began);
    EXPECT(now_on(CLOCK_PROCESS_CPUTIME_ID) >= 20 * MILLISECOND);
    EXPECT(now_on(CLOCK_THREAD_CPUTIME_ID) >= 20 * MILLISECOND);
    siginfo_t info = await_signal(SIGUSR1);
    EXPECT(info.si_value.sival_int == 42 && info.si_overrun > 0);
    EXPECT_EQUAL(await_signal(SIGUSR1).si_code, SI_TIMER);
    uint64_t ticks = 0;
    EXPECT(read(ticking, &ticks, sizeof(ticks)) > 0 && ticks > 1);
    EXPECT(read(ticking, &ticks, sizeof(ticks)) > 0);
    MUST(timerfd_gettime(distant, &later));
    EXPECT(later.it_value.tv_sec > 3000 && later.it_value.tv_sec < 3600);
    EXPECT(alarm(0) > 3000);
}

static void attributes(void)
{
    MUST(prctl(PR_SET_NAME, "a name"));
    MUST(setpriority(PRIO_PROCESS, 0, 19));
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, 60}));
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    for (unsigned index = 0; index < 2; index++) {
        struct sock_filter code[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, index ? SYS_getsid : SYS_getpgid, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (EDOM + index)),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}));
    }
    await_checkpoint();
    EXPECT_TEXT(read_file("/proc/self/comm"), "a name\n");
    EXPECT_EQUAL(getpriority(PRIO_PROCESS, 0), 19);
    struct rlimit limit;
    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    EXPECT(limit.rlim_cur == 50 && limit.rlim_max == 60);
    EXPECT_ERROR(getpgid(0), EDOM);
    EXPECT_ERROR(getsid(0), EDOM + 1);
}

static volatile bool may_stop, is_spinning;

/* It makes no call, so it is stopped with these values in its registers. */
static void *spin_with_vectors(void *argument)
{
    static const uint64_t given[4] = {1, 2, 3, 4};
    uint64_t kept[4] = {0};
    __builtin_ia32_ldmxcsr(0x3f80);
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vmovdqu %2, %%ymm7; movb $1, %1; 1: pause; cmpb $0, %3; je 1b;"
                         "vmovdqu %%ymm7, %0"
                         : "=m"(kept), "=m"(is_spinning)
                         : "m"(given), "m"(may_stop)
                         : "xmm7", "cc");
    is_spinning = true;
    EXPECT(!__builtin_cpu_supports("avx") || memcmp(kept, given, sizeof(kept)) == 0);
    EXPECT_EQUAL(__builtin_ia32_stmxcsr(), 0x3f80);
    return argument;
}

static void registers(void)
{
    pthread_t thread = start_thread(spin_with_vectors, NULL);
    while (!is_spinning)
        usleep(1000);
    await_checkpoint();
    may_stop = true;
    EXPECT_EQUAL(pthread_join(thread, NULL), 0);
}

static void owned_mutexes(void)
{
    pthread_mutex_t *mutex = shared_page();
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    pthread_mutex_init(mutex, &kind);
    pid_t owner = IN_CHILD(pthread_mutex_lock(mutex), sleep_forever());
    wait_until_asleep(owner);
    pid_t heir = IN_CHILD(EXPECT_EQUAL(pthread_mutex_lock(mutex), EOWNERDEAD));
    wait_until_asleep(heir);
    await_checkpoint();
    kill_and_reap(owner);
    EXPECT_EXIT(heir, 0);
}

static void system_v(void)
{
    int set = MUST(semget(IPC_PRIVATE, 2, 0600));
    int queue = MUST(msgget(IPC_PRIVATE, 0600));
    int segment = MUST(shmget(IPC_PRIVATE, 5000, 0600));
    int *memory = MUST(shmat(segment, NULL, 0));
    MUST(shmctl(segment, IPC_RMID, NULL));
    struct {
        long type;
        char text[8];
    } message = {9, "kept"};
    MUST(msgsnd(queue, &message, sizeof(message.text), 0));
    *memory = 11;
    pid_t holder = IN_CHILD(semop(set, &(struct sembuf){1, 4, SEM_UNDO}, 1), sleep_forever());
    wait_until_asleep(holder);
    pid_t waiter = IN_CHILD(MUST(semop(set, &(struct sembuf){1, 0, 0}, 1)), ++*memory);
    wait_until_asleep(waiter);
    await_checkpoint();
    EXPECT(semctl(set, 1, GETVAL) == 4 && semctl(set, 1, GETZCNT) == 1);
    kill_and_reap(holder);
    EXPECT_EXIT(waiter, 0);
    EXPECT_EQUAL(*memory, 12);
    memset(&message, 0, sizeof(message));
    EXPECT_EQUAL(msgrcv(queue, &message, sizeof(message.text), 9, 0), sizeof(message.text));
    EXPECT_TEXT(message.text, "kept");
    struct shmid_ds status;
    EXPECT(shmctl(segment, IPC_STAT, &status) == 0 && status.shm_segsz == 5000);
    MUST(shmdt(memory));
    EXPECT_ERROR(shmctl(segment, IPC_STAT, &status), EINVAL);
    MUST(semctl(set, 0, IPC_RMID));
    MUST(msgctl(queue, IPC_RMID, NULL));
}

SCENES_MAIN(CASE(family), CASE(vfork_parent), CASE(signals), CASE(timers), CASE(attributes),
            CASE(registers), CASE(owned_mutexes), CASE(system_v))
