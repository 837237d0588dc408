/*
 * The host terminal of a process that asked for one. The guest's terminal is the Sentry's own; the
 * host's is raw, and only carries its bytes and its size.
 */
#pragma once

#include <termios.h>

#include "platform/base/macros.h"

struct terminal {
    int master;
    int slave;
};

/* Without a size, it takes that of the caller's terminal if there is one. */
int terminal_open(struct terminal *terminal, unsigned short rows, unsigned short columns);

/* Sends the master to whoever listens on the console socket, and closes it. */
int terminal_hand_over(struct terminal *terminal, const char *console_socket);

/* Copies between the caller's standard streams and a master. */
struct terminal_relay {
    int master; /* -1 once the other side has closed */
    bool input_ended;
    bool restores_modes;
    bool is_suspended;
    struct termios modes; /* of the caller's terminal, which is raw meanwhile */
    uint8_t input[4096];
    size_t input_length; /* read, and not yet written */
};

struct pollfd;
enum { RELAY_POLLS = 2 };

void relay_begin(struct terminal_relay *relay, int master);
void relay_prepare_poll(const struct terminal_relay *relay, struct pollfd *polls);
void relay_step(struct terminal_relay *relay, const struct pollfd *polls);
void relay_resize(const struct terminal_relay *relay);

/* Gives the caller's terminal back, and takes it again if the command is in its foreground. */
void relay_suspend(struct terminal_relay *relay);
void relay_resume(struct terminal_relay *relay);

/* Copies the output that is left, and restores the caller's terminal. */
void relay_end(struct terminal_relay *relay);
