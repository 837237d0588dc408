/* Several processes wait on one descriptor, and each event is for only one of them. */
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "syscall-compat/streams.h"

enum { WAITERS = 5 };

static const struct sockaddr_un address = {AF_UNIX, "listener"};

/* The first in line is killed and the second stopped; the rest must be served all the same. */
static void check_each_is_served(void (*take)(int fd), int from, void (*give)(int fd), int to)
{
    pid_t waiters[WAITERS];
    for (size_t index = 0; index < WAITERS; index++) {
        waiters[index] = MUST(fork());
        if (waiters[index] == 0) {
            take(from);
            _exit(0);
        }
        wait_until_asleep(waiters[index]);
    }
    MUST(kill(waiters[0], SIGKILL));
    EXPECT_KILLED(waiters[0], SIGKILL);
    MUST(kill(waiters[1], SIGSTOP));
    MUST(waitpid(waiters[1], NULL, WUNTRACED));
    for (size_t index = 2; index < WAITERS; index++)
        give(to);
    for (size_t index = 2; index < WAITERS; index++)
        EXPECT_EXIT(waiters[index], 0);
    give(to);
    MUST(kill(waiters[1], SIGCONT));
    EXPECT_EXIT(waiters[1], 0);
}

static void read_word(int fd)
{
    uint64_t word = 0;
    EXPECT_EQUAL(read(fd, &word, sizeof(word)), sizeof(word));
    EXPECT_EQUAL(word, 1);
}

static void write_word(int fd)
{
    MUST(eventfd_write(fd, 1));
}

static void readers_of_a_pipe(void)
{
    struct ends ends = make_pipe(0);
    check_each_is_served(read_word, ends.reader, write_word, ends.writer);
}

static void readers_of_a_semaphore(void)
{
    int fd = MUST(eventfd(0, EFD_SEMAPHORE));
    check_each_is_served(read_word, fd, write_word, fd);
}

static void receivers_of_datagrams(void)
{
    int ends[2];
    MUST(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    check_each_is_served(read_word, ends[0], write_word, ends[1]);
}

static void accept_one(int fd)
{
    MUST(accept(fd, NULL, NULL));
}

static void connect_one(int type)
{
    MUST(connect(MUST(socket(AF_UNIX, type, 0)), (const void *)&address, sizeof(address)));
}

static void acceptors_of_a_listener(void)
{
    int listener = MUST(socket(AF_UNIX, SOCK_STREAM, 0));
    MUST(bind(listener, (const void *)&address, sizeof(address)));
    MUST(listen(listener, WAITERS));
    check_each_is_served(accept_one, listener, connect_one, SOCK_STREAM);
}

static void await_event(int epoll)
{
    struct epoll_event event;
    while (epoll_wait(epoll, &event, 1, -1) != 1)
        EXPECT_EQUAL(errno, EINTR); /* from the stop */
}

static void add_event(int epoll)
{
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
    MUST(epoll_ctl(epoll, EPOLL_CTL_ADD, MUST(eventfd(1, 0)), &event));
}

static void waiters_of_an_epoll(void)
{
    int epoll = MUST(epoll_create1(0));
    check_each_is_served(await_event, epoll, add_event, epoll);
}

TEST_MAIN(CASE(readers_of_a_pipe), CASE(readers_of_a_semaphore), CASE(receivers_of_datagrams),
          CASE(acceptors_of_a_listener), CASE(waiters_of_an_epoll))
