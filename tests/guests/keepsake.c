/*
 * The guest in tests/e2e/image-format-1.tar.xz. It makes many kinds of state, prints "ready", and
 * after a line of input checks them all. It has no C library, so that its image is small and holds
 * nothing that was chosen for one processor.
 */
#include <elf.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "abi/linux/errno.h"
#include "platform/base/macros.h"
#include "platform/base/syscall.h"

#define COPY "/tmp/keepsake"
#define CALL(name, ...) HOST_SYSCALL(SYS_##name, ##__VA_ARGS__)
#define MUST(name, ...) expect_at(__LINE__, CALL(name, ##__VA_ARGS__))
#define EXPECT(condition) expect_at(__LINE__, (condition) ? 0 : -1)
#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))

enum { PAGE = 4096, YEAR = 365 * 86400, PORT = 4000, ROUND_UPWARD = 0x5f80, UNUSED_ERRNO = 133 };

static struct {
    char *private, *shared, *mapped, *segment, *heap;
    int deleted, written, lower, memory, pipe[2], pair[2], wake[2];
    int listener, client, accepted, datagrams, master, slave;
    int counter, poller, watcher, alarm, signals, queue;
    int timer, messages, semaphores, reader, zombie, futex, thread;
    int (*read_clock)(clockid_t clock, struct timespec *time);
    struct timespec before;
    volatile int caught;
    char thread_stack[PAGE] __attribute__((aligned(16)));
} kept;

static long expect_at(int line, long result)
{
    if (result >= 0)
        return result;
    char text[] = "line 000 failed\n";
    for (int place = 7; line; line /= 10)
        text[place--] = (char)('0' + line % 10);
    CALL(write, 1, text, sizeof(text) - 1);
    return CALL(exit_group, 1);
}

static bool equal(const char *left, const char *right)
{
    for (; *left && *left == *right; left++)
        right++;
    return *left == *right;
}

static void put(int fd, char letter)
{
    MUST(write, fd, &letter, 1);
}

static char get(int fd)
{
    char letter = 0;
    MUST(read, fd, &letter, 1);
    return letter;
}

static char *map(int flags, int fd)
{
    return (char *)MUST(mmap, 0, PAGE, PROT_READ | PROT_WRITE, flags, fd, 0);
}

static void make_memory(void)
{
    *(kept.private = map(MAP_PRIVATE | MAP_ANONYMOUS, -1)) = 'p';
    MUST(mprotect, kept.private, PAGE, PROT_NONE);
    *(kept.shared = map(MAP_SHARED | MAP_ANONYMOUS, -1)) = 's';
    kept.memory = (int)MUST(memfd_create, "kept", 0);
    put(kept.memory, 'm');
    kept.mapped = map(MAP_SHARED, kept.memory);
    kept.heap = (char *)CALL(brk, 0);
    CALL(brk, &kept.heap[1]);
    *kept.heap = 'h';
    __builtin_ia32_ldmxcsr(ROUND_UPWARD);
}

static void check_memory(void)
{
    EXPECT(CALL(write, kept.wake[1], kept.private, 1) == -EFAULT);
    MUST(mprotect, kept.private, PAGE, PROT_READ);
    EXPECT(*kept.private == 'p' && *kept.shared == 's' && *kept.mapped == 'm');
    MUST(pwrite64, kept.memory, "M", 1, 0);
    EXPECT(*kept.mapped == 'M');
    EXPECT(*kept.heap == 'h' && (char *)CALL(brk, 0) == &kept.heap[1]);
    EXPECT(__builtin_ia32_stmxcsr() == ROUND_UPWARD);
}

/* The root has /lower, which holds "ab", under an overlay. */
static void make_files(void)
{
    CALL(umask, 027);
    MUST(mkdir, "/tmp/folder", 0777);
    MUST(chdir, "/tmp/folder");
    kept.deleted = (int)MUST(open, "deleted", O_RDWR | O_CREAT, 0666);
    put(kept.deleted, 'd');
    MUST(unlink, "deleted");
    kept.written = (int)MUST(open, "/written", O_RDWR | O_CREAT, 0666);
    put(kept.written, 'w');
    MUST(flock, kept.written, LOCK_EX);
    MUST(symlink, "/written", "link");
    kept.lower = (int)MUST(open, "/lower", O_RDONLY);
    get(kept.lower);
}

static void check_files(void)
{
    EXPECT(CALL(umask, 0) == 027 && get(kept.lower) == 'b');
    EXPECT(CALL(lseek, kept.deleted, -1, SEEK_CUR) == 0 && get(kept.deleted) == 'd');
    int again = (int)MUST(open, "link", O_RDONLY);
    static struct stat status;
    MUST(fstat, again, &status);
    EXPECT(get(again) == 'w' && status.st_mode == (S_IFREG | 0640));
    EXPECT(CALL(flock, again, LOCK_SH | LOCK_NB) == -EAGAIN);
}

static const struct sockaddr_in loopback = {
    AF_INET, __builtin_bswap16(PORT), {__builtin_bswap32(INADDR_LOOPBACK)}, {0}};

static int connect_to_listener(void)
{
    int fd = (int)MUST(socket, AF_INET, SOCK_STREAM, 0);
    MUST(connect, fd, &loopback, sizeof(loopback));
    return fd;
}

/* Sends `fd` with a byte over the pair, or receives one, by sendmsg or recvmsg. */
static int pass_descriptor(long call, int end, int fd)
{
    static struct {
        size_t length;
        int level, type, fd;
    } rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, -1};
    static char byte;
    static struct iovec vector = {&byte, 1};
    static struct msghdr message = {.msg_iov = &vector,
                                    .msg_iovlen = 1,
                                    .msg_control = &rights,
                                    .msg_controllen = sizeof(rights)};
    rights.fd = fd;
    EXPECT(HOST_SYSCALL(call, kept.pair[end], &message, 0) == 1);
    return rights.fd;
}

static void make_channels(void)
{
    MUST(pipe, kept.pipe);
    put(kept.pipe[1], 'p');
    MUST(socketpair, AF_UNIX, SOCK_SEQPACKET, 0, kept.pair);
    put(kept.pair[1], 'u');
    pass_descriptor(SYS_sendmsg, 1, kept.pipe[0]);
    MUST(close, kept.pipe[0]);
    kept.listener = (int)MUST(socket, AF_INET, SOCK_STREAM, 0);
    MUST(bind, kept.listener, &loopback, sizeof(loopback));
    MUST(listen, kept.listener, 1);
    kept.client = connect_to_listener();
    kept.accepted = (int)MUST(accept, kept.listener, 0, 0);
    put(kept.client, 't');
    kept.datagrams = (int)MUST(socket, AF_INET, SOCK_DGRAM, 0);
    MUST(bind, kept.datagrams, &loopback, sizeof(loopback));
    MUST(sendto, kept.datagrams, "g", 1, 0, &loopback, sizeof(loopback));
    kept.master = (int)MUST(open, "/dev/pts/ptmx", O_RDWR | O_NOCTTY);
    MUST(ioctl, kept.master, TIOCSPTLCK, &(int){0});
    kept.slave = (int)MUST(ioctl, kept.master, TIOCGPTPEER, O_RDWR | O_NOCTTY);
    put(kept.master, 'y');
}

static void check_channels(void)
{
    EXPECT(get(kept.pair[0]) == 'u' && get(kept.datagrams) == 'g');
    EXPECT(get(pass_descriptor(SYS_recvmsg, 0, -1)) == 'p');
    put(kept.accepted, 'T');
    EXPECT(get(kept.accepted) == 't' && get(kept.client) == 'T');
    connect_to_listener();
    put(kept.master, '\n');
    EXPECT(get(kept.slave) == 'y');
}

static void make_events(void)
{
    kept.counter = (int)MUST(eventfd2, 7, 0);
    kept.poller = (int)MUST(epoll_create1, 0);
    struct epoll_event interest = {EPOLLIN, {.u64 = 42}};
    MUST(epoll_ctl, kept.poller, EPOLL_CTL_ADD, kept.counter, &interest);
    kept.watcher = (int)MUST(inotify_init1, IN_NONBLOCK);
    MUST(inotify_add_watch, kept.watcher, ".", IN_CREATE);
    const struct itimerspec distant = {.it_value.tv_sec = YEAR};
    kept.alarm = (int)MUST(timerfd_create, CLOCK_MONOTONIC, 0);
    MUST(timerfd_settime, kept.alarm, 0, &distant, 0);
    MUST(timer_create, CLOCK_MONOTONIC, 0, &kept.timer);
    MUST(timer_settime, kept.timer, 0, &distant, 0);
    kept.read_clock(CLOCK_MONOTONIC, &kept.before);
}

static void check_events(void)
{
    struct epoll_event event = {0};
    EXPECT(CALL(epoll_wait, kept.poller, &event, 1, 0) == 1 && event.data.u64 == 42);
    static uint64_t words[8];
    EXPECT(CALL(read, kept.counter, words, sizeof(words)) == 8 && words[0] == 7);
    MUST(mkdir, "new", 0700);
    MUST(read, kept.watcher, words, sizeof(words));
    struct itimerspec left = {0};
    EXPECT(CALL(timerfd_gettime, kept.alarm, &left) == 0 && left.it_value.tv_sec > YEAR / 2);
    EXPECT(CALL(timer_gettime, kept.timer, &left) == 0 && left.it_value.tv_sec > YEAR / 2);
    struct timespec now = {0};
    EXPECT(kept.read_clock(CLOCK_MONOTONIC, &now) == 0 && now.tv_sec >= kept.before.tv_sec);
}

struct message {
    long type;
    char letter;
};

static void make_ipc(void)
{
    long segment = MUST(shmget, IPC_PRIVATE, PAGE, 0600);
    *(kept.segment = (char *)MUST(shmat, segment, 0, 0)) = 'v';
    kept.messages = (int)MUST(msgget, IPC_PRIVATE, 0600);
    struct message message = {1, 'q'};
    MUST(msgsnd, kept.messages, &message, 1, 0);
    kept.semaphores = (int)MUST(semget, IPC_PRIVATE, 1, 0600);
    MUST(semctl, kept.semaphores, 0, SETVAL, 5);
    static const struct mq_attr sizes = {.mq_maxmsg = 1, .mq_msgsize = 1};
    kept.queue = (int)MUST(mq_open, "kept", O_RDWR | O_CREAT, 0600, &sizes);
    MUST(mq_timedsend, kept.queue, "x", 1, 0, 0);
}

static void check_ipc(void)
{
    EXPECT(*kept.segment == 'v' && CALL(semctl, kept.semaphores, 0, GETVAL) == 5);
    struct message message = {0};
    EXPECT(CALL(msgrcv, kept.messages, &message, 1, 0, IPC_NOWAIT) == 1 && message.letter == 'q');
    EXPECT(CALL(mq_timedreceive, kept.queue, &message.letter, 1, 0, 0) == 1);
    EXPECT(message.letter == 'x');
}

static void note_signal(int signal)
{
    kept.caught = signal;
}

void return_from_handler(void);
__asm__("return_from_handler: mov $15, %eax; syscall");

static void make_signals(void)
{
    enum { HAS_RESTORER = 0x04000000 };
    const uintptr_t action[] = {(uintptr_t)note_signal, HAS_RESTORER,
                                (uintptr_t)return_from_handler, 0};
    MUST(rt_sigaction, SIGUSR1, action, 0, 8);
    MUST(rt_sigprocmask, SIG_BLOCK, &(uint64_t){SIGNAL_BIT(SIGUSR1) | SIGNAL_BIT(SIGUSR2)}, 0, 8);
    kept.signals = (int)MUST(signalfd4, -1, &(uint64_t){SIGNAL_BIT(SIGUSR2)}, 8, SFD_NONBLOCK);
    long self = CALL(getpid);
    MUST(kill, self, SIGUSR1);
    MUST(kill, self, SIGUSR2);
}

static void check_signals(void)
{
    static struct signalfd_siginfo pending;
    MUST(read, kept.signals, &pending, sizeof(pending));
    EXPECT(pending.ssi_signo == SIGUSR2 && !kept.caught);
    MUST(rt_sigprocmask, SIG_UNBLOCK, &(uint64_t){SIGNAL_BIT(SIGUSR1)}, 0, 8);
    EXPECT(kept.caught == SIGUSR1);
}

static void wait_as_thread(void)
{
    while (!__atomic_load_n(&kept.futex, __ATOMIC_ACQUIRE))
        CALL(futex, &kept.futex, FUTEX_WAIT_PRIVATE, 0, 0);
    CALL(exit, 0);
}

/* As clone, whose child calls `function`. */
long start_thread(long flags, void *stack, void (*function)(void), int *cleared);
__asm__("start_thread: mov %rcx, %r10; mov $56, %eax; syscall; test %eax, %eax; jz 1f; ret;"
        "1: call *%rdx");

static void make_tasks(void)
{
    MUST(pipe, kept.wake);
    siginfo_t child;
    if (!(kept.zombie = (int)MUST(fork)))
        CALL(exit, 3);
    MUST(waitid, P_PID, kept.zombie, &child, WEXITED | WNOWAIT, 0);
    if (!(kept.reader = (int)MUST(fork))) {
        MUST(setsid);
        MUST(kill, 0, SIGSTOP);
        CALL(exit, *kept.shared = get(kept.wake[0]));
    }
    MUST(waitid, P_PID, kept.reader, &child, WSTOPPED, 0);
    kept.thread = 1;
    EXPECT(start_thread(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                            CLONE_CHILD_CLEARTID,
                        &kept.thread_stack[PAGE], wait_as_thread, &kept.thread) > 0);
}

static void check_tasks(void)
{
    int status = 0;
    EXPECT(CALL(wait4, kept.zombie, &status, 0, 0) > 0 && WEXITSTATUS(status) == 3);
    EXPECT(CALL(getsid, kept.reader) == kept.reader);
    put(kept.wake[1], 'r');
    MUST(kill, kept.reader, SIGCONT);
    EXPECT(CALL(wait4, kept.reader, &status, 0, 0) > 0 && WEXITSTATUS(status) == 'r');
    EXPECT(*kept.shared == 'r');
    __atomic_store_n(&kept.futex, 1, __ATOMIC_RELEASE);
    MUST(futex, &kept.futex, FUTEX_WAKE_PRIVATE, 1);
    while (__atomic_load_n(&kept.thread, __ATOMIC_ACQUIRE))
        CALL(futex, &kept.thread, FUTEX_WAIT, 1, 0);
}

static void make_settings(void)
{
    static struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_sync, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | UNUSED_ERRNO), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {ARRAY_LENGTH(steps), steps};
    MUST(prctl, PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    MUST(seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter);
    MUST(prctl, PR_SET_NAME, "renamed");
    struct rlimit files = {100, 200};
    MUST(setrlimit, RLIMIT_NOFILE, &files);
}

static void check_settings(void)
{
    char name[16] = "";
    struct rlimit files = {0};
    EXPECT(CALL(sync) == -UNUSED_ERRNO);
    EXPECT(CALL(prctl, PR_GET_NAME, name) == 0 && equal(name, "renamed"));
    EXPECT(CALL(getrlimit, RLIMIT_NOFILE, &files) == 0 && files.rlim_cur == 100);
}

/* A C library too finds this once, and goes on calling the same address. */
static void find_clock(const char *vdso)
{
    const Elf64_Ehdr *header = (const void *)vdso;
    const Elf64_Shdr *sections = (const void *)&vdso[header->e_shoff], *table = sections;
    while (table->sh_type != SHT_DYNSYM)
        table++;
    const Elf64_Sym *symbol = (const void *)&vdso[table->sh_offset];
    while (
        !equal(&vdso[sections[table->sh_link].sh_offset + symbol->st_name], "__vdso_clock_gettime"))
        symbol++;
    kept.read_clock = (__typeof__(kept.read_clock))(uintptr_t)&vdso[symbol->st_value];
}

/* From a tmpfs, so that the program too is in the image. */
static void run_a_copy(const char *program)
{
    int copy = (int)MUST(open, COPY, O_WRONLY | O_CREAT, 0755);
    long original = MUST(open, program, O_RDONLY | O_CLOEXEC);
    MUST(sendfile, copy, original, 0, INT32_MAX);
    MUST(close, copy);
    const char *arguments[] = {COPY, 0};
    MUST(execve, COPY, arguments, &arguments[1]);
}

void begin(char **stack);
__asm__(".globl _start; _start: mov %rsp, %rdi; call begin");

void begin(char **stack)
{
    if (!equal(stack[1], COPY))
        run_a_copy(stack[1]);
    const Elf64_auxv_t *entry = (const void *)&stack[4];
    while (entry->a_type != AT_SYSINFO_EHDR)
        entry++;
    find_clock((const char *)entry->a_un.a_val);
    make_memory();
    make_files();
    make_channels();
    make_events();
    make_ipc();
    make_signals();
    make_tasks();
    make_settings();
    MUST(write, 1, "ready\n", 6);
    EXPECT(get(0) == '\n');
    check_memory();
    check_files();
    check_channels();
    check_events();
    check_ipc();
    check_signals();
    check_tasks();
    check_settings();
    MUST(write, 1, "all is as it was\n", 17);
    CALL(exit_group, 0);
}
