/* Calls that are blocked during a checkpoint. None may end early, or move a byte twice. */
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <poll.h>
#include <pty.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/guests/scenes.h"

enum { LARGE = 1 << 20, PATIENCE_MILLISECONDS = 700 };

static char given[LARGE], got[LARGE];
static int ends[2];

#define ASLEEP_IN(...)                        \
    ({                                        \
        pid_t asleep = IN_CHILD(__VA_ARGS__); \
        wait_until_asleep(asleep);            \
        asleep;                               \
    })

static void expect_all_given(int fd)
{
    for (size_t length = 0; length < LARGE;)
        length += (size_t)MUST(read(fd, got + length, LARGE - length));
    EXPECT(memcmp(got, given, LARGE) == 0);
}

static void check_writer(void (*write_all)(void))
{
    for (size_t index = 0; index < LARGE; index++)
        given[index] = (char)('0' + index % 67);
    pid_t writer = ASLEEP_IN(write_all());
    await_checkpoint();
    expect_all_given(ends[0]);
    EXPECT_EXIT(writer, 0);
    EXPECT_EQUAL(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 0), 0);
}

static void write_in_pieces(void)
{
    struct iovec pieces[] = {{given, 10}, {given + 10, LARGE - 10}};
    EXPECT_EQUAL(writev(ends[1], pieces, 2), LARGE);
}

static void pipe_write(void)
{
    MUST(pipe(ends));
    check_writer(write_in_pieces);
}

static void open_raw_terminal(int minimum, int tenths)
{
    struct termios modes = {0};
    cfmakeraw(&modes);
    modes.c_cc[VMIN] = (cc_t)minimum;
    modes.c_cc[VTIME] = (cc_t)tenths;
    MUST(openpty(&ends[0], &ends[1], NULL, &modes, NULL));
}

static void terminal_write(void)
{
    open_raw_terminal(1, 0);
    check_writer(write_in_pieces);
}

static void send_two_messages(void)
{
    struct iovec halves[] = {{given, 10}, {given + 10, LARGE - 10}};
    struct mmsghdr messages[] = {{{.msg_iov = &halves[0], .msg_iovlen = 1}, 0},
                                 {{.msg_iov = &halves[1], .msg_iovlen = 1}, 0}};
    EXPECT_EQUAL(sendmmsg(ends[1], messages, 2, 0), 2);
    EXPECT(messages[0].msg_len == 10 && messages[1].msg_len == LARGE - 10);
}

static void socket_batch(void)
{
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    check_writer(send_two_messages);
}

static void send_a_file(void)
{
    int file = MUST(memfd_create("sent", 0));
    EXPECT_EQUAL(write(file, given, LARGE), LARGE);
    EXPECT_EQUAL(write(file, "more", 4), 4);
    EXPECT_EQUAL(sendfile(ends[1], file, &(off_t){0}, LARGE), LARGE);
}

static void socket_sendfile(void)
{
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    check_writer(send_a_file);
}

static void check_reader(ssize_t (*read_six)(void))
{
    EXPECT_EQUAL(write(ends[0], "abc", 3), 3);
    pid_t reader = ASLEEP_IN(EXPECT_EQUAL(read_six(), 6), EXPECT_TEXT(got, "abcdef"));
    await_checkpoint();
    EXPECT_EQUAL(write(ends[0], "def", 3), 3);
    EXPECT_EXIT(reader, 0);
}

static ssize_t receive_all(void)
{
    return recv(ends[1], got, 6, MSG_WAITALL);
}

static void socket_wait_for_all(void)
{
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    check_reader(receive_all);
}

static ssize_t read_plenty(void)
{
    return read(ends[1], got, 50);
}

static void terminal_minimum(void)
{
    open_raw_terminal(6, 0);
    check_reader(read_plenty);
}

static void temporary_mask(void)
{
    catch_quietly(SIGUSR1, 0);
    sigset_t mask = block_signal(SIGUSR1);
    sigemptyset(&mask);
    struct epoll_event event;
    pid_t waiter =
        ASLEEP_IN(EXPECT_ERROR(epoll_pwait(epoll_create1(0), &event, 1, -1, &mask), EINTR),
                  sigprocmask(SIG_BLOCK, NULL, &mask), EXPECT(sigismember(&mask, SIGUSR1)));
    await_checkpoint();
    EXPECT_EQUAL(waitpid(waiter, NULL, WNOHANG), 0);
    MUST(kill(waiter, SIGUSR1));
    EXPECT_EXIT(waiter, 0);
}

static uint32_t words[2];
static pid_t sleepers[3];

static void *sleep_on_word(void *place)
{
    *(volatile pid_t *)place = gettid();
    MUST(syscall(SYS_futex, &words[0], FUTEX_WAIT_PRIVATE, 0, NULL));
    return NULL;
}

/* They stay on the word that they were moved to, oldest first. */
static void futex_order(void)
{
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) {
        threads[index] = start_thread(sleep_on_word, &sleepers[index]);
        while (!*(volatile pid_t *)&sleepers[index])
            usleep(1000);
        wait_until_asleep(sleepers[index]);
    }
    words[0] = 1;
    EXPECT_EQUAL(syscall(SYS_futex, &words[0], FUTEX_REQUEUE_PRIVATE, 0, 3, &words[1]), 3);
    await_checkpoint();
    for (int index = 0; index < 3; index++) {
        EXPECT_EQUAL(syscall(SYS_futex, &words[1], FUTEX_WAKE_PRIVATE, 1), 1);
        EXPECT_EQUAL(pthread_join(threads[index], NULL), 0);
    }
}

static void time_out_in(int kind)
{
    struct timespec limit = timespec_of(PATIENCE_MILLISECONDS * MILLISECOND);
    struct timeval coarse = {0, PATIENCE_MILLISECONDS * 1000L};
    sigset_t wanted = block_signal(SIGUSR1);
    aio_context_t context = 0;
    int set = 0;
    switch (kind) {
    case 0:
        EXPECT_EQUAL(epoll_wait(epoll_create1(0), (void *)got, 1, PATIENCE_MILLISECONDS), 0);
        break;
    case 1:
        EXPECT_ERROR(sigtimedwait(&wanted, NULL, &limit), EAGAIN);
        break;
    case 2:
        set = MUST(semget(IPC_PRIVATE, 1, 0600));
        EXPECT_ERROR(semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &limit), EAGAIN);
        MUST(semctl(set, 0, IPC_RMID));
        break;
    case 3:
        MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
        MUST(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &coarse, sizeof(coarse)));
        EXPECT_ERROR(read(ends[0], got, 1), EAGAIN);
        break;
    case 4:
        MUST(syscall(SYS_io_setup, 1, &context));
        EXPECT_EQUAL(syscall(SYS_io_getevents, context, 1, 1, got, &limit), 0);
        break;
    case 5:
        open_raw_terminal(0, PATIENCE_MILLISECONDS / 100);
        EXPECT_EQUAL(read(ends[1], got, 1), 0);
        break;
    case 6:
        EXPECT_EQUAL(poll(NULL, 0, PATIENCE_MILLISECONDS), 0);
        break;
    case 7:
        EXPECT_EQUAL(select(0, NULL, NULL, NULL, &coarse), 0);
        break;
    case 8:
        EXPECT_ERROR(syscall(SYS_futex, words, FUTEX_WAIT, 0, &limit), ETIMEDOUT);
        break;
    default:
        MUST(nanosleep(&limit, NULL));
    }
}

static void time_each_kind(void)
{
    pid_t waiters[10];
    int64_t earliest = now_on(CLOCK_MONOTONIC) + (PATIENCE_MILLISECONDS - 20) * MILLISECOND;
    for (int kind = 0; kind < 10; kind++)
        waiters[kind] = IN_CHILD(time_out_in(kind), EXPECT(now_on(CLOCK_MONOTONIC) >= earliest));
    for (int kind = 0; kind < 10; kind++)
        EXPECT_EXIT(waiters[kind], 0);
    MUST(dprintf(STDOUT_FILENO, "timed out\n"));
}

/* If each checkpoint started their time afresh, frequent ones would keep them from ending. */
static void time_outs(void)
{
    pid_t timer = spawn(time_each_kind);
    await_checkpoint();
    EXPECT_EXIT(timer, 0);
}

SCENES_MAIN(CASE(pipe_write), CASE(terminal_write), CASE(socket_batch), CASE(socket_sendfile),
            CASE(socket_wait_for_all), CASE(terminal_minimum), CASE(temporary_mask),
            CASE(futex_order), CASE(time_outs))
