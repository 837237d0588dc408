#include "sentry/fs/tty/pty.h"

#include "sentry/fs/tty/devpts.h"
#include "sentry/fs/tty/jobs.h"

enum {
    READABLE = POLLIN | POLLRDNORM,
    WRITABLE = POLLOUT | POLLWRNORM,
    TRANSFER_BYTES = 4096, /* each guest copy goes through a buffer, so none holds a queue up */
};

struct pty *pty_create(void)
{
    struct pty *pty = NEW_ARRAY(struct pty, 1);
    if (pty) {
        pty->references = REFCOUNT_ONE;
        pty->locked = true;
        discipline_init(&pty->line);
    }
    return pty;
}

struct pty *pty_take(struct pty *pty)
{
    refcount_take(&pty->references);
    return pty;
}

void pty_put(struct pty *pty)
{
    if (!refcount_drop(&pty->references))
        return;
    if (pty->node)
        devpts_remove(pty);
    heap_free(pty);
}

void pty_spread_news(struct pty *pty)
{
    struct discipline_news news = pty->line.news;
    pty->line.news = (struct discipline_news){0};
    for (; news.signals; news.signals &= news.signals - 1)
        jobs_signal_foreground(pty, __builtin_ctz(news.signals));
    wait_queue_wake(&pty->slave_changed,
                    (news.input ? READABLE : 0) | (news.output_room ? WRITABLE : 0));
    wait_queue_wake(&pty->master_changed,
                    (news.output ? READABLE : 0) | (news.input_room ? WRITABLE : 0) |
                        (news.status && pty->packet_mode ? READABLE | POLLPRI : 0));
}

void pty_resize(struct pty *pty, struct linux_winsize window)
{
    if (!bytes_equal(BYTES_OF(window), BYTES_OF(pty->window)))
        jobs_signal_foreground(pty, SIGWINCH);
    pty->window = window;
}

static int wait_for(struct wait_queue *queue, uint32_t events, uint32_t flags, int64_t deadline)
{
    return flags & IO_NONBLOCK ? -EAGAIN : wait_on(queue, events, deadline);
}

/* Takes some of the bytes, waiting if it can take none, and gives how many. */
typedef int64_t pty_sink(struct pty *pty, struct bytes bytes, uint32_t flags);

static int64_t write_all(struct pty *pty, pty_sink *sink, struct uio *io, uint32_t flags)
{
    uint8_t buffer[TRANSFER_BYTES];
    int64_t total = 0;
    while (io->remaining > 0) {
        int64_t result = uio_get(io, SPAN_OF(buffer));
        struct bytes rest = bytes_make(buffer, MAX(result, 0));
        while (rest.length > 0 && (result = sink(pty, rest, flags)) >= 0) {
            pty_spread_news(pty);
            rest = bytes_after(rest, result);
            total += result;
        }
        if (result < 0) {
            uio_rewind(io, rest.length);
            return total ? total : result;
        }
    }
    return total;
}

static bool has_status(const struct pty *pty)
{
    return pty->packet_mode && pty->line.status;
}

static bool master_can_write(const struct pty *pty)
{
    return !pty->master_suspended && ring_room(&pty->line.typed) > 0;
}

static uint32_t master_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct pty *pty = file->data;
    return (discipline_output_length(&pty->line) ? READABLE : 0) |
           (has_status(pty) ? READABLE | POLLPRI : 0) | (master_can_write(pty) ? WRITABLE : 0) |
           (pty->slaves_closed ? POLLHUP : 0);
}

static int64_t master_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct pty *pty = file->data;
    if (io->remaining == 0)
        return 0;
    while (!(master_poll(file, READABLE) & READABLE))
        TRY(pty->slaves_closed ? -EIO : wait_for(&pty->master_changed, READABLE, flags, NEVER));

    uint8_t buffer[TRANSFER_BYTES];
    size_t length = 0;
    if (pty->packet_mode)
        buffer[length++] = pty->line.status;
    if (has_status(pty))
        pty->line.status = TIOCPKT_DATA;
    else
        length += discipline_display(
            &pty->line, span_after(span_up_to(SPAN_OF(buffer), io->remaining), length));
    pty_spread_news(pty);
    return uio_put(io, bytes_make(buffer, length));
}

static int64_t type_keys(struct pty *pty, struct bytes keys, uint32_t flags)
{
    while (!master_can_write(pty))
        TRY(wait_for(&pty->master_changed, WRITABLE, flags, NEVER));
    return (int64_t)discipline_type(&pty->line, keys);
}

static int64_t master_write(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    return write_all(file->data, type_keys, io, flags);
}

static struct wait_queue *master_queue(struct file *file)
{
    struct pty *pty = file->data;
    return &pty->master_changed;
}

static void master_describe(struct file *file, struct text *text)
{
    const struct pty *pty = file->data;
    text_printf(text, "tty-index:\t%d\n", pty->number);
}

static void master_release(struct file *file)
{
    struct pty *pty = file->data;
    pty->hung_up = true;
    devpts_remove(pty);
    discipline_flush_input(&pty->line);
    jobs_hang_up(pty);
    wait_queue_wake(&pty->slave_changed, READABLE | WRITABLE | POLLERR | POLLHUP);
    pty_put(pty);
}

void pty_attach_master(struct pty *pty, struct file *file)
{
    static const struct file_ops ops = {
        .kind = &pty_master_kind,
        .read = master_read,
        .write = master_write,
        .poll = master_poll,
        .queue = master_queue,
        .ioctl = pty_master_ioctl,
        .describe = master_describe,
        .release = master_release,
    };
    file->ops = &ops;
    file->data = pty_take(pty);
    pty->has_master = true;
}

int pty_open_master(const struct path *directory, struct file *file)
{
    int number = TRY(devpts_free_number(directory));
    OWNED(pty) pty = pty_create();
    TRY(pty ? devpts_add(directory, number, pty) : -ENOMEM);
    pty_attach_master(pty, file);
    return 0;
}

static uint32_t slave_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct pty *pty = file->data;
    if (pty->hung_up)
        return READABLE | WRITABLE | POLLERR | POLLHUP;
    const struct discipline *line = &pty->line;
    const uint8_t *characters = line->modes.characters;
    bool readable =
        discipline_has_input(line) && (discipline_is_canonical(line) || characters[VTIME] > 0 ||
                                       discipline_input_length(line) >= characters[VMIN]);
    return (readable ? READABLE : 0) | (discipline_can_write(line) ? WRITABLE : 0);
}

/* Reads as VMIN and VTIME say: the time limits the whole read, or else the gaps between bytes. */
static int64_t gather(struct pty *pty, struct span to, size_t had, uint32_t flags)
{
    struct discipline *line = &pty->line;
    bool canonical = discipline_is_canonical(line);
    size_t minimum = canonical ? 1 : line->modes.characters[VMIN];
    int64_t patience = canonical ? 0 : line->modes.characters[VTIME] * (SECOND / 10);
    int64_t deadline = minimum == 0 || (had && patience) ? caller_deadline_after(patience) : NEVER;
    size_t length = 0;
    for (;;) {
        if (discipline_has_input(line)) {
            size_t got = discipline_read(line, span_after(to, length));
            pty_spread_news(pty);
            length += got;
            if (got == 0 || had + length >= minimum || length == to.length)
                return (int64_t)length;
            deadline = patience ? clock_deadline_after(patience) : NEVER;
            continue;
        }
        if (minimum == 0 && patience == 0)
            return 0;
        int result = pty->hung_up ? -EIO : wait_for(&pty->slave_changed, READABLE, flags, deadline);
        if (result < 0)
            return length > 0 || result == -ETIMEDOUT ? (int64_t)length : result;
    }
}

static int64_t slave_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct pty *pty = file->data;
    if (pty->hung_up || io->remaining == 0)
        return 0;
    TRY(jobs_admit(pty, SIGTTIN));
    uint8_t buffer[DISCIPLINE_INPUT_MAX];
    int64_t length = TRY(gather(pty, span_up_to(SPAN_OF(buffer), io->remaining), io->moved, flags));
    return uio_put(io, bytes_make(buffer, length));
}

static int64_t print_text(struct pty *pty, struct bytes text, uint32_t flags)
{
    while (!pty->hung_up && !discipline_can_write(&pty->line))
        TRY(wait_for(&pty->slave_changed, WRITABLE, flags, NEVER));
    return pty->hung_up ? -EIO : (int64_t)discipline_write(&pty->line, text);
}

static int64_t slave_write(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct pty *pty = file->data;
    if (pty->hung_up)
        return -EIO;
    if (pty->line.modes.local & TOSTOP)
        TRY(jobs_admit(pty, SIGTTOU));
    return write_all(pty, print_text, io, flags);
}

static struct wait_queue *slave_queue(struct file *file)
{
    struct pty *pty = file->data;
    return &pty->slave_changed;
}

static void slave_release(struct file *file)
{
    struct pty *pty = file->data;
    pty->slaves_closed = --pty->slaves == 0;
    if (pty->slaves_closed)
        wait_queue_wake(&pty->master_changed, READABLE | POLLHUP);
    pty_put(pty);
}

void pty_attach_slave(struct pty *pty, struct file *file)
{
    static const struct file_ops ops = {
        .kind = &pty_slave_kind,
        .read = slave_read,
        .write = slave_write,
        .poll = slave_poll,
        .queue = slave_queue,
        .ioctl = pty_slave_ioctl,
        .release = slave_release,
    };
    file->ops = &ops;
    file->data = pty_take(pty);
    pty->slaves++;
    pty->slaves_closed = false;
}

int pty_open_slave(struct pty *pty, struct file *file, bool may_control)
{
    if (pty->locked)
        return -EIO;
    if (pty->exclusive && !caller_capable(CAP_SYS_ADMIN))
        return -EBUSY;
    pty_attach_slave(pty, file);
    struct task *task = task_current_or_null();
    if (task && may_control && (file->flags & O_ACCMODE) != O_WRONLY)
        jobs_offer(pty, task->process);
    return 0;
}
