/*
 * A container's own terminal. The guest gets a pseudoterminal like any other, so job control is the
 * Sentry's; a fiber carries bytes between its master and the host's terminal.
 */
#pragma once

#include "sentry/vfs/vfs.h"

struct console;
struct process;

/*
 * Takes `host_fd`, even on failure; it must be raw and non-blocking. The pseudoterminal comes from
 * the devpts on /dev/pts and belongs to `user`. `slave` is for descriptors 0 to 2, and its path for
 * /dev/console. The caller must be root. May block.
 */
int console_open(struct fs_context *context, int host_fd, uint32_t user, struct console **console,
                 struct file **slave);

/* Borrowed. */
struct pty *console_pty(const struct console *console);

/* Starts to carry bytes. Call this or the next, once. */
void console_start(struct console *console);

/* Also makes it the controlling terminal of a session leader that has none. */
void console_control(struct console *console, struct process *leader);

/* Takes the window size from the host's terminal. Never blocks. */
void console_resize(struct console *console);

/* Waits until the host has taken all output or has hung up, then hangs up and frees it. */
void console_close(struct console *console);
