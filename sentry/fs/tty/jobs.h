/* Job control: a pseudoterminal as the controlling terminal of a session. */
#pragma once

#include "sentry/fs/tty/pty.h"

/* The caller's controlling terminal, borrowed; or NULL. */
struct pty *jobs_current_terminal(void);

/* Borrowed, or NULL. It may have hung up. */
struct pty *jobs_terminal_of(const struct session *session);

/* Visits the session that it controls, if any. May block. */
int jobs_visit(struct image *image, struct pty *pty);

/* Makes it the controlling terminal if `process` leads a session without one, and it is free. */
bool jobs_offer(struct pty *pty, struct process *process);

/*
 * Whether the caller may use the terminal now. If it is in the background, its group is sent
 * `signal`, SIGTTIN or SIGTTOU, and the call is to be restarted.
 */
int jobs_admit(struct pty *pty, int signal);

void jobs_signal_foreground(struct pty *pty, int signal);

/* Tells the session that the master is gone. */
void jobs_hang_up(struct pty *pty);

/* The requests about sessions and groups; -ENOTTY for any other. May block. */
int jobs_ioctl(struct file *file, bool is_master, uint32_t command, uaddr argument);
