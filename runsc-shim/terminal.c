#include "runsc-shim/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runsc-shim/connection.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"

#define MULTIPLEXER "/dev/ptmx"

enum { LAST_READS_MAX = 32 }; /* more than a terminal holds */

static bool read_callers_size(struct winsize *size)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (ioctl(fd, TIOCGWINSZ, size) == 0)
            return true;
    }
    return false;
}

static int make_raw(int fd, struct termios *previous)
{
    TRY(tcgetattr(fd, previous));
    struct termios raw = *previous;
    cfmakeraw(&raw);
    return tcsetattr(fd, TCSANOW, &raw);
}

int terminal_open(struct terminal *terminal, unsigned short rows, unsigned short columns)
{
    const int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    terminal->master = open(MULTIPLEXER, flags);
    if (terminal->master < 0 || unlockpt(terminal->master) < 0)
        return fail_errno("cannot open a terminal");
    terminal->slave = ioctl(terminal->master, TIOCGPTPEER, flags | O_NONBLOCK);
    struct winsize size = {.ws_row = rows, .ws_col = columns};
    if (!rows && !columns)
        read_callers_size(&size);
    struct termios previous;
    if (terminal->slave < 0 || make_raw(terminal->slave, &previous) < 0 ||
        ioctl(terminal->master, TIOCSWINSZ, &size) < 0)
        return fail_errno("cannot set up a terminal");
    return 0;
}

int terminal_hand_over(struct terminal *terminal, const char *console_socket)
{
    SCOPED_FD connection = socket_connect(AT_FDCWD, console_socket);
    struct descriptors master = {{terminal->master}, 1};
    int result = connection < 0 ? connection
                                : socket_send(connection, bytes_of_string(MULTIPLEXER), &master);
    close_fd(&terminal->master);
    return result < 0 ? fail_with(-result, "cannot use the console socket %s", console_socket) : 0;
}

void relay_begin(struct terminal_relay *relay, int master)
{
    *relay = (struct terminal_relay){.master = master};
    if (master < 0)
        return;
    fcntl(master, F_SETFL, O_NONBLOCK);
    relay->restores_modes = make_raw(STDIN_FILENO, &relay->modes) == 0;
}

void relay_prepare_poll(const struct terminal_relay *relay, struct pollfd *polls)
{
    bool wants_input = relay->master >= 0 && !relay->input_ended && !relay->input_length;
    polls[0] = (struct pollfd){wants_input ? STDIN_FILENO : -1, POLLIN, 0};
    polls[1] = (struct pollfd){relay->master, POLLIN | (relay->input_length ? POLLOUT : 0), 0};
}

/* The end of the caller's input reaches the guest as the key that means it. */
static void read_input(struct terminal_relay *relay)
{
    ssize_t length = read(STDIN_FILENO, relay->input, sizeof(relay->input));
    if (length > 0) {
        relay->input_length = length;
    } else if (length == 0 || errno != EAGAIN) {
        relay->input_ended = true;
        relay->input[relay->input_length++] = CEOF;
    }
}

static void write_input(struct terminal_relay *relay)
{
    ssize_t length = write(relay->master, relay->input, relay->input_length);
    if (length > 0) {
        struct bytes rest = bytes_after(bytes_make(relay->input, relay->input_length), length);
        relay->input_length = span_copy(SPAN_OF(relay->input), rest);
    }
}

/* Gives whether there was any. If nobody takes it, the terminal is hung up. */
static bool copy_output(struct terminal_relay *relay)
{
    uint8_t output[4096];
    ssize_t length = read(relay->master, output, sizeof(output));
    if (length < 0 && errno == EAGAIN)
        return false;
    if (length > 0 && write_all(STDOUT_FILENO, bytes_make(output, length)) == 0)
        return true;
    close_fd(&relay->master);
    return false;
}

void relay_step(struct terminal_relay *relay, const struct pollfd *polls)
{
    if (polls[0].revents)
        relay_resume(relay);
    if (polls[0].revents == POLLIN && relay->is_suspended)
        (void)raise(SIGTTIN);
    else if (polls[0].revents)
        read_input(relay);
    if (polls[1].revents & POLLOUT)
        write_input(relay);
    if (polls[1].revents & ~POLLOUT)
        copy_output(relay);
}

void relay_resize(const struct terminal_relay *relay)
{
    struct winsize size;
    if (read_callers_size(&size))
        ioctl(relay->master, TIOCSWINSZ, &size);
}

void relay_suspend(struct terminal_relay *relay)
{
    if (!relay->restores_modes)
        return;
    for (size_t count = 0; count < LAST_READS_MAX && relay->master >= 0 && copy_output(relay);)
        count++;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &relay->modes);
    relay->restores_modes = false;
    relay->is_suspended = true;
}

void relay_resume(struct terminal_relay *relay)
{
    if (!relay->is_suspended || tcgetpgrp(STDIN_FILENO) != getpgrp())
        return;
    relay->is_suspended = false;
    relay->restores_modes = make_raw(STDIN_FILENO, &relay->modes) == 0;
    relay_resize(relay);
}

void relay_end(struct terminal_relay *relay)
{
    while (relay->master >= 0 && copy_output(relay))
        continue;
    close_fd(&relay->master);
    if (relay->restores_modes)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &relay->modes);
}
