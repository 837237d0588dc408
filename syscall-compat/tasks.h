/* What the tests of processes and signals share. */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

/* Runs `body` in a child, which then exits with zero. */
static inline pid_t spawn(void (*body)(void))
{
    pid_t child = MUST(fork());
    if (child == 0) {
        body();
        _exit(0);
    }
    return child;
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    EXPECT_EQUAL(pthread_create(&thread, NULL, body, argument), 0);
    return thread;
}

static inline void do_nothing(void)
{
}

static inline void sleep_forever(void)
{
    for (;;)
        pause();
}

static inline void *thread_sleeps_forever(void *argument)
{
    sleep_forever();
    return argument;
}

static inline sigset_t only_signal(int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

/* `how` is SIG_BLOCK or SIG_UNBLOCK. */
static inline void mask_signal(int how, int signal)
{
    sigset_t set = only_signal(signal);
    MUST(sigprocmask(how, &set, NULL));
}

static inline void handle(int signal, void (*handler)(int, siginfo_t *, void *), unsigned flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = (int)(flags | SA_SIGINFO)};
    MUST(sigaction(signal, &action, NULL));
}

/* For a blocked signal. */
static inline siginfo_t await_signal(int signal)
{
    sigset_t set = only_signal(signal);
    siginfo_t info;
    EXPECT_EQUAL(sigwaitinfo(&set, &info), signal);
    return info;
}

static inline int wait_status(pid_t child, int options)
{
    int status = 0;
    EXPECT_EQUAL(waitpid(child, &status, options), child);
    return status;
}

static inline void kill_and_reap(pid_t child)
{
    MUST(kill(child, SIGKILL));
    EXPECT_KILLED(child, SIGKILL);
}

/* Returns once /proc shows the task in this state. */
static inline void wait_for_state(pid_t task, char letter)
{
    char path[64];
    (void)snprintf(path, sizeof(path), "/proc/%d/stat", task);
    while (strrchr(read_file(path), ')')[2] != letter)
        usleep(1000);
}
