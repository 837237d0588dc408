#include "sentry/fs/tty/console.h"

#include "platform/base/syscall.h"
#include "platform/sched/watch.h"
#include "sentry/fs/tty/jobs.h"
#include "sentry/vfs/open.h"

enum { CARRY_BYTES = 4096 };

struct console {
    struct host_file *host;
    struct watch watch;
    bool host_readable, host_writable; /* as far as is known */
    bool host_gone;

    struct file *master; /* NULL once the fiber has hung up */
    struct pty *pty;
    struct waiter waiter;
    struct caller caller; /* the fiber's */

    uint8_t output[CARRY_BYTES];
    struct bytes unsent; /* within `output` */

    bool started; /* until then, keys wait in the host's terminal */
    bool closing;
    bool finished;
    struct wait_queue finishing;
};

static void host_changed(struct watch *watch, uint32_t events)
{
    struct console *console = CONTAINER_OF(watch, struct console, watch);
    console->host_readable |= (events & ~POLLOUT) != 0;
    console->host_writable |= (events & ~POLLIN) != 0;
    fiber_wake(console->caller.fiber);
}

static void master_changed(struct waiter *waiter, uint32_t events)
{
    (void)events;
    fiber_wake(CONTAINER_OF(waiter, struct console, waiter)->caller.fiber);
}

/* How many bytes a host call moved. */
static size_t note_result(struct console *console, int64_t result, bool *ready)
{
    if (result == -EAGAIN)
        *ready = false;
    else if (result <= 0 && result != -EINTR)
        console->host_gone = true;
    return MAX(result, 0);
}

/* These two give whether they tried to move anything. The host calls never wait. */
static bool carry_input(struct console *console)
{
    struct discipline *line = &console->pty->line;
    uint8_t keys[CARRY_BYTES];
    struct span room = span_up_to(SPAN_OF(keys), ring_room(&line->typed));
    if (!console->host_readable || room.length == 0 || console->closing)
        return false;
    int64_t result = host_read(console->host->fd, room, HOST_OWN_POSITION, 0);
    discipline_type(line, bytes_make(keys, note_result(console, result, &console->host_readable)));
    return true;
}

static bool carry_output(struct console *console)
{
    if (console->unsent.length == 0)
        console->unsent = bytes_make(
            console->output, discipline_display(&console->pty->line, SPAN_OF(console->output)));
    if (!console->host_writable || console->unsent.length == 0)
        return false;
    int64_t result = host_write(console->host->fd, console->unsent, HOST_OWN_POSITION, 0);
    console->unsent =
        bytes_after(console->unsent, note_result(console, result, &console->host_writable));
    return true;
}

static void carry(void *argument)
{
    struct console *console = argument;
    caller_enter(&console->caller);
    while (!console->started && !console->closing)
        fiber_park();
    wait_queue_add(&console->pty->master_changed, &console->waiter, EVENTS_ALL, master_changed);
    console->host_gone =
        watch_start(&console->watch, console->host->fd, POLLIN | POLLOUT, host_changed) < 0;
    while (!console->host_gone) {
        bool busy = carry_input(console);
        busy |= carry_output(console);
        pty_spread_news(console->pty);
        if (busy)
            fiber_yield();
        else if (console->closing && console->unsent.length == 0)
            break;
        else
            fiber_park();
    }
    watch_stop(&console->watch);
    wait_queue_remove(&console->waiter);
    file_put(MOVE(console->master));
    console->finished = true;
    wait_queue_wake(&console->finishing, EVENTS_ALL);
}

int console_open(struct fs_context *context, int host_fd, uint32_t user, struct console **console,
                 struct file **slave)
{
    OWNED(host_file) host = host_file_adopt(host_fd);
    AUTO_FREE struct console *made = NEW(struct console);
    if (!host || !made)
        return -ENOMEM;
    struct pathname ptmx = pathname_make(context, "/dev/pts/ptmx");
    OWNED(file) master = NULL;
    TRY(file_open(&ptmx, O_RDWR | O_NOCTTY, 0, &master));
    if (master->ops->ioctl != pty_master_ioctl)
        return -ENODEV;
    struct pty *pty = master->data;
    pty->locked = false;
    pty->is_console = true;
    OWNED(file) opened = NULL;
    TRY(devpts_open_slave(pty, context, O_RDWR | O_NOCTTY, &opened));
    pty->node->attributes.user = user;

    made->caller.fiber = fiber_spawn(carry, made);
    if (!made->caller.fiber)
        return -ENOMEM;
    made->caller.credentials = credentials_take(credentials_current());
    made->host = MOVE(host);
    made->master = MOVE(master);
    made->pty = pty_take(pty);
    made->host_writable = true;
    console_resize(made);
    *console = MOVE(made);
    *slave = MOVE(opened);
    return 0;
}

struct pty *console_pty(const struct console *console)
{
    return console->pty;
}

void console_start(struct console *console)
{
    console->started = true;
    fiber_wake(console->caller.fiber);
}

void console_control(struct console *console, struct process *leader)
{
    jobs_offer(console->pty, leader);
    console_start(console);
}

void console_resize(struct console *console)
{
    struct linux_winsize window = {0};
    if (HOST_SYSCALL(SYS_ioctl, console->host->fd, TIOCGWINSZ, &window) == 0)
        pty_resize(console->pty, window);
}

void console_close(struct console *console)
{
    console->closing = true;
    if (console->master)
        fiber_wake(console->caller.fiber);
    while (!console->finished)
        wait_on_uninterruptibly(&console->finishing);
    credentials_put(console->caller.credentials);
    host_file_put(console->host);
    pty_put(console->pty);
    heap_free(console);
}
