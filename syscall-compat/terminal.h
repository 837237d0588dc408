/* What the tests of pseudoterminals share. */
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

static int master, slave;

static inline int open_slave(int flags)
{
    return open(ptsname(master), O_RDWR | flags);
}

static inline void open_terminal(void)
{
    master = MUST(posix_openpt(O_RDWR | O_NOCTTY));
    MUST(unlockpt(master));
    slave = MUST(open_slave(O_NOCTTY));
}

static inline struct termios get_modes(void)
{
    struct termios modes;
    MUST(tcgetattr(slave, &modes));
    return modes;
}

/* CHANGE_MODES(modes.c_lflag &= ~ECHO) */
#define CHANGE_MODES(...)                        \
    do {                                         \
        struct termios modes = get_modes();      \
        __VA_ARGS__;                             \
        MUST(tcsetattr(slave, TCSANOW, &modes)); \
    } while (0)

static inline void send_text(int fd, const char *text)
{
    EXPECT_EQUAL(write(fd, text, strlen(text)), strlen(text));
}

static inline int ready_events(int fd)
{
    struct pollfd request = {.fd = fd, .events = POLLIN | POLLPRI | POLLOUT};
    MUST(poll(&request, 1, 0));
    return request.revents;
}

/* What one read gives. */
static inline const char *read_once(int fd)
{
    static char text[8192];
    text[MUST(read(fd, text, sizeof(text) - 1))] = '\0';
    return text;
}

/* Linux moves bytes between the ends in the background, so they can arrive in pieces. */
static inline const char *read_exactly(int fd, size_t length)
{
    static char text[8192];
    for (size_t done = 0; done < length;) {
        EXPECT_EQUAL(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 5000), 1);
        done += MUST(read(fd, text + done, length - done));
    }
    text[length] = '\0';
    return text;
}

#define EXPECT_ARRIVES(fd, text) EXPECT_TEXT(read_exactly(fd, strlen(text)), text)
