/* What the tests of pipes, readiness and splicing share. */
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

enum { PAGE = 4096, PIPE_CAPACITY = 16 * PAGE };

struct ends {
    int reader, writer;
};

static inline struct ends make_pipe(int flags)
{
    int fds[2];
    MUST(pipe2(fds, flags));
    return (struct ends){fds[0], fds[1]};
}

static inline void put(int fd, const char *text)
{
    EXPECT_EQUAL(write(fd, text, strlen(text)), strlen(text));
}

/* What one read gives, in a buffer that the next call reuses. */
static inline const char *get(int fd)
{
    static char text[256];
    text[MUST(read(fd, text, sizeof(text) - 1))] = '\0';
    return text;
}

/* Gives how much the pipe took. */
static inline long fill(int fd)
{
    static const char page[PAGE];
    int flags = MUST(fcntl(fd, F_GETFL));
    MUST(fcntl(fd, F_SETFL, flags | O_NONBLOCK));
    long total = 0;
    while (write(fd, page, PAGE) == PAGE)
        total += PAGE;
    EXPECT_EQUAL(errno, EAGAIN);
    MUST(fcntl(fd, F_SETFL, flags));
    return total;
}

static inline int readiness(int fd)
{
    struct pollfd entry = {.fd = fd, .events = POLLIN | POLLOUT};
    MUST(poll(&entry, 1, 0));
    return entry.revents;
}

static volatile sig_atomic_t signals_caught;

static inline void count_signal(int signal)
{
    (void)signal;
    signals_caught++;
}

static inline void catch_signal(int signal, int flags)
{
    MUST(sigaction(signal, &(struct sigaction){.sa_handler = count_signal, .sa_flags = flags},
                   NULL));
}

/* Blocks a caught SIGUSR1 and makes it pending. Gives the mask that lets it in. */
static inline sigset_t make_signal_pending(void)
{
    sigset_t blocked, before;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    catch_signal(SIGUSR1, SA_RESTART);
    MUST(sigprocmask(SIG_BLOCK, &blocked, &before));
    MUST(raise(SIGUSR1));
    return before;
}

static inline int is_blocked(int signal)
{
    sigset_t blocked;
    MUST(sigprocmask(SIG_BLOCK, NULL, &blocked));
    return sigismember(&blocked, signal);
}

static inline long milliseconds_now(void)
{
    struct timespec now;
    MUST(clock_gettime(CLOCK_MONOTONIC, &now));
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Runs the statement in a child once this process sleeps, and yields the child's id. */
#define ONCE_ASLEEP(statement)            \
    ({                                    \
        pid_t child_ = MUST(fork());      \
        if (child_ == 0) {                \
            wait_until_asleep(getppid()); \
            statement;                    \
            _exit(0);                     \
        }                                 \
        child_;                           \
    })

/* Volatile, so that the compiler cannot object to its use. */
static void *volatile const bad_address __attribute__((unused)) = (void *)PAGE;
