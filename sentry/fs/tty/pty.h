/* Pseudoterminals: a line discipline with a master file on one side and slave files on the other.
 */
#pragma once

#include "sentry/fs/tty/discipline.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/file_image.h"

/* Referenced by its files, and by the session that it controls. */
struct pty {
    struct refcount references;
    struct controlling_terminal control;
    struct linux_winsize window;
    uint32_t input_speed, output_speed; /* if the modes say BOTHER */
    struct linux_termios locked_modes;  /* the flags and characters that no request changes */

    /* Until the hang-up. */
    struct path directory; /* the root of its devpts */
    struct inode *node;
    int number;

    bool is_console; /* its master leads to the host */
    bool is_loaded;  /* from an image */
    bool has_master; /* false only while it is being made */
    size_t slaves;
    bool slaves_closed; /* there have been some, and there are none now */
    bool hung_up;       /* the master has been closed */
    bool locked;
    bool exclusive;
    bool packet_mode;
    bool master_suspended; /* by tcflow */
    struct wait_queue master_changed, slave_changed;

    struct discipline line;
};

/* A locked one with no node and no file yet, or NULL without memory. */
struct pty *pty_create(void);

/* These make `file` that side of it, unchecked. */
void pty_attach_master(struct pty *pty, struct file *file);
void pty_attach_slave(struct pty *pty, struct file *file);

/* Makes `file` the master of a new one in the devpts at `directory`. It is the file's `data`. */
int pty_open_master(const struct path *directory, struct file *file);

/* `may_control` lets it become the caller's controlling terminal. */
int pty_open_slave(struct pty *pty, struct file *file, bool may_control);

struct pty *pty_take(struct pty *pty);
void pty_put(struct pty *pty);
DEFINE_OWNED(pty, pty_put);

/* Wakes and signals whoever the discipline's news concerns. Call it after every change. */
void pty_spread_news(struct pty *pty);

void pty_resize(struct pty *pty, struct linux_winsize window);

/* The two file_ops.ioctl. */
int64_t pty_master_ioctl(struct file *file, uint32_t command, uaddr argument);
int64_t pty_slave_ioctl(struct file *file, uint32_t command, uaddr argument);

/* A pseudoterminal's number and node in the devpts at `directory`. The number must be free. */
int devpts_add(const struct path *directory, int number, struct pty *pty);
void devpts_remove(struct pty *pty);

/* Whether it is the root of a devpts, as `directory` must be. */
bool devpts_is_root(const struct path *directory);

/* The one with the lowest number at or above `number`: borrowed, or NULL. */
struct pty *devpts_next(const struct path *directory, int number);
int devpts_free_number(const struct path *directory);

/* Opens the slave by that name. May block. */
int devpts_open_slave(struct pty *pty, struct fs_context *context, uint32_t flags,
                      struct file **slave);
