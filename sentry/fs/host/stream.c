/*
 * Inherited pipes, sockets and terminals. The host's description may be a blocking one, so each
 * call asks not to wait, or else follows a ppoll; the waiting is done here, where a signal ends it.
 */
#include <signal.h>
#include <sys/uio.h>

#include "platform/base/syscall.h"
#include "sentry/fs/host/inherited.h"

enum { READING = POLLIN | POLLRDNORM | POLLRDHUP, WRITING = POLLOUT | POLLWRNORM };

static uint32_t events_of(uint32_t flags)
{
    uint32_t mode = flags & O_ACCMODE;
    return (mode != O_WRONLY ? READING : 0) | (mode != O_RDONLY ? WRITING : 0);
}

static void note_change(struct watch *watch, uint32_t events)
{
    struct inherited *stream = CONTAINER_OF(watch, struct inherited, watch);
    stream->changes++;
    wait_queue_wake(&stream->changed, events);
}

int inherited_watch(struct inherited *inherited)
{
    TRY(watch_start(&inherited->watch, inherited->host->fd, events_of(inherited->host_flags),
                    note_change));
    inherited->is_stream = true;
    return 0;
}

static uint32_t host_readiness(const struct inherited *stream, uint32_t events)
{
    struct pollfd entry = {.fd = stream->host->fd, .events = (short)events};
    int64_t result = 0;
    do
        result = HOST_SYSCALL(SYS_ppoll, &entry, 1, &(struct timespec){0}, NULL, 0);
    while (result == -EINTR);
    return result < 0 ? POLLERR : (uint16_t)entry.revents;
}

static int64_t try_read(struct inherited *stream, struct span to)
{
    int fd = stream->host->fd;
    if (!stream->lacks_nowait) {
        int64_t count = HOST_CALL(HOST_BRIEF, host_read(fd, to, HOST_OWN_POSITION, RWF_NOWAIT));
        if (count != -EOPNOTSUPP)
            return count;
        stream->lacks_nowait = true;
    }
    SCOPED_LOCK(&stream->reading);
    if (!host_readiness(stream, POLLIN))
        return -EAGAIN;
    return HOST_CALL(HOST_BRIEF, host_read(fd, to, HOST_OWN_POSITION, 0));
}

static int64_t try_write(struct inherited *stream, struct bytes from)
{
    int fd = stream->host->fd;
    if (!stream->lacks_nowait) {
        int64_t count = HOST_CALL(HOST_BRIEF, host_write(fd, from, HOST_OWN_POSITION, RWF_NOWAIT));
        if (count != -EOPNOTSUPP)
            return count;
        stream->lacks_nowait = true;
    }
    SCOPED_LOCK(&stream->writing);
    if (!host_readiness(stream, POLLOUT))
        return -EAGAIN;
    from = bytes_up_to(from, PAGE_BYTES); /* all that POLLOUT promises of a pipe */
    return HOST_CALL(HOST_BRIEF, host_write(fd, from, HOST_OWN_POSITION, 0));
}

/* The attempt released the kernel lock, so the change may have come already. */
static int await_change(struct inherited *stream, uint64_t seen, uint32_t events, uint32_t flags)
{
    if (flags & IO_NONBLOCK)
        return -EAGAIN;
    return stream->changes == seen ? wait_on(&stream->changed, events | POLLERR | POLLHUP, NEVER)
                                   : 0;
}

static int64_t read_some(struct file *file, struct span to, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct inherited *stream = inherited_of(file->inode);
    for (;;) {
        uint64_t seen = stream->changes;
        int64_t count = try_read(stream, to);
        if (count != -EAGAIN)
            return count;
        TRY(await_change(stream, seen, POLLIN, flags));
    }
}

static int64_t write_some(struct file *file, struct bytes from, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct inherited *stream = inherited_of(file->inode);
    for (;;) {
        uint64_t seen = stream->changes;
        int64_t count = try_write(stream, from);
        if (count == -EPIPE)
            caller_raise(SIGPIPE);
        if (count != -EAGAIN)
            return count;
        TRY(await_change(stream, seen, POLLOUT, flags));
    }
}

static int64_t stream_read(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    return inherited_read(file, to, offset, flags, read_some);
}

static int64_t stream_write(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    return inherited_write(file, from, offset, flags, write_some);
}

static uint32_t stream_poll(struct file *file, uint32_t events)
{
    struct inherited *stream = inherited_of(file->inode);
    return host_readiness(stream, events & events_of(stream->host_flags));
}

static struct wait_queue *stream_queue(struct file *file)
{
    return &inherited_of(file->inode)->changed;
}

const struct file_ops inherited_stream_ops = {
    .kind = &inherited_kind,
    .read = stream_read,
    .write = stream_write,
    .poll = stream_poll,
    .queue = stream_queue,
    .ioctl = inherited_ioctl,
};
