#include "sentry/fs/pipe/pipe.h"

#include <asm/ioctls.h>
#include <signal.h>

#include "sentry/fs/bounce.h"
#include "sentry/fs/pipe/ends.h"
#include "sentry/vfs/twin.h"

enum { READABLE = POLLIN | POLLRDNORM, WRITABLE = POLLOUT | POLLWRNORM };

static struct pipe *pipe_of(const struct file *file)
{
    return ((struct pipe_end *)file->data)->pipe;
}

static size_t room_in(const struct pipe *pipe)
{
    size_t capacity = pipe->capacity.bytes;
    return capacity - MIN(capacity, pipe->bytes.length + pipe->padding);
}

static bool is_full(const struct pipe *pipe)
{
    return room_in(pipe) < PAGE_BYTES;
}

void pipe_add_packet(struct pipe *pipe, struct packet *packet)
{
    pipe->padding += PAGE_BYTES - (packet->end - packet->start);
    list_append(&pipe->packets, &packet->link);
}

static void packet_free(struct pipe *pipe, struct packet *packet)
{
    pipe->padding -= PAGE_BYTES - (packet->end - packet->start);
    list_remove(&packet->link);
    heap_free(packet);
}

struct pipe *pipe_allocate(void)
{
    struct pipe *pipe = NEW(struct pipe);
    if (pipe)
        pipe->references = REFCOUNT_ONE;
    return pipe;
}

struct pipe *pipe_take(struct pipe *pipe)
{
    refcount_take(&pipe->references);
    return pipe;
}

void pipe_put(struct pipe *pipe)
{
    if (!refcount_drop(&pipe->references))
        return;
    LIST_FOR_EACH (struct packet, packet, &pipe->packets, link)
        packet_free(pipe, packet);
    allowance_return(&pipe->capacity);
    byte_queue_free(&pipe->bytes);
    heap_free(pipe);
}

static void consume(struct pipe *pipe, size_t length)
{
    bool was_full = is_full(pipe);
    byte_queue_drop(&pipe->bytes, length);
    LIST_FOR_EACH (struct packet, packet, &pipe->packets, link) {
        if (packet->end > pipe->bytes.removed)
            break;
        packet_free(pipe, packet);
    }
    if (was_full && !is_full(pipe))
        wait_queue_wake(&pipe->changed, WRITABLE);
}

static int empty_result(const struct pipe *pipe)
{
    return pipe->writers.open ? -EAGAIN : 0;
}

/* A read ends with the first packet, and loses what it leaves of that. */
static int64_t try_read(struct pipe *pipe, struct uio *to)
{
    SCOPED_LOCK(&pipe->bytes.removing);
    if (pipe->bytes.length == 0)
        return empty_result(pipe);
    struct packet *packet = LIST_FRONT(&pipe->packets, struct packet, link);
    size_t limit = packet ? packet->end - pipe->bytes.removed : SIZE_MAX;
    size_t count = (size_t)TRY(byte_queue_peek(&pipe->bytes, 0, to, limit));
    consume(pipe, packet && pipe->bytes.removed + count > packet->start ? limit : count);
    return (int64_t)count;
}

static int64_t pipe_read(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct pipe *pipe = pipe_of(file);
    SCOPED_PLACE(place);
    while (to->remaining) {
        int64_t count = try_read(pipe, to);
        if (count != -EAGAIN || flags & IO_NONBLOCK)
            return count;
        TRY(wait_on(line_up(&place, &pipe->read_line, &pipe->changed), POLLIN, NEVER));
    }
    return 0;
}

static int check_readers(const struct pipe *pipe)
{
    if (pipe->readers.open)
        return 0;
    caller_raise(SIGPIPE);
    return -EPIPE;
}

static int64_t write_packet(struct pipe *pipe, struct uio *from)
{
    AUTO_FREE struct packet *packet = NEW(struct packet);
    if (!packet)
        return -ENOMEM;
    size_t count = (size_t)TRY(byte_queue_write(&pipe->bytes, from, PAGE_BYTES));
    packet->end = pipe->bytes.removed + pipe->bytes.length;
    packet->start = packet->end - count;
    pipe_add_packet(pipe, MOVE(packet));
    return (int64_t)count;
}

/* Up to a page goes in whole or not at all. */
static int64_t try_write(struct pipe *pipe, struct uio *from, bool as_packet)
{
    SCOPED_LOCK(&pipe->bytes.adding);
    TRY(check_readers(pipe));
    if (is_full(pipe) && (as_packet || room_in(pipe) < from->remaining))
        return -EAGAIN;
    int64_t count = TRY(as_packet ? write_packet(pipe, from)
                                  : byte_queue_write(&pipe->bytes, from, room_in(pipe)));
    wait_queue_wake(&pipe->changed, READABLE);
    return count;
}

static int64_t pipe_write(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct pipe *pipe = pipe_of(file);
    size_t total = 0;
    int64_t result = 0;
    while (from->remaining && result >= 0) {
        result = try_write(pipe, from, file->flags & O_DIRECT);
        if (result > 0)
            total += (size_t)result;
        else if (result == -EAGAIN && !(flags & IO_NONBLOCK))
            result = wait_on(&pipe->changed, POLLOUT, NEVER);
    }
    return moved_or_error(total, result);
}

int64_t pipe_write_some(struct file *file, struct uio *from, uint32_t flags)
{
    struct pipe *pipe = pipe_of(file);
    for (;;) {
        int64_t count = try_write(pipe, from, false);
        if (count != -EAGAIN || flags & IO_NONBLOCK)
            return count;
        TRY(wait_on(&pipe->changed, POLLOUT, NEVER));
    }
}

/* Storage is waited for, even by a transfer that may not wait for a guest. */
static uint32_t transfer_flags(const struct file *file)
{
    return file->ops->poll ? IO_NONBLOCK : 0;
}

int64_t pipe_fill_from(struct file *file, struct transfer_end source, size_t limit)
{
    struct pipe *pipe = pipe_of(file);
    SCOPED_LOCK(&pipe->bytes.adding);
    TRY(check_readers(pipe));
    if (is_full(pipe))
        return -EAGAIN;
    BOUNCE_BUFFER(buffer);
    struct uio to = uio_to_span(span_up_to(buffer, MIN(limit, room_in(pipe))));
    int64_t count = file_read(source.file, &to, source.offset, transfer_flags(source.file));
    if (count <= 0)
        return count;
    count = TRY(byte_queue_append(&pipe->bytes, span_bytes(span_up_to(buffer, (size_t)count))));
    wait_queue_wake(&pipe->changed, READABLE);
    return count;
}

int64_t pipe_drain_to(struct file *file, struct transfer_end target, size_t limit, bool keep)
{
    struct pipe *pipe = pipe_of(file);
    SCOPED_LOCK(&pipe->bytes.removing);
    if (pipe->bytes.length == 0)
        return empty_result(pipe);
    limit = MIN(limit, pipe->bytes.length);
    BOUNCE_BUFFER(buffer);
    size_t total = 0;
    int64_t written = 0;
    for (int64_t offered = 0; total < limit && written == offered;) {
        struct uio to = uio_to_span(buffer);
        offered = byte_queue_peek(&pipe->bytes, total, &to, limit - total);
        struct uio from = uio_from_bytes(span_bytes(span_up_to(buffer, (size_t)offered)));
        written = file_write(target.file, &from, target.offset, transfer_flags(target.file));
        total += (size_t)MAX(written, 0);
    }
    if (!keep)
        consume(pipe, total);
    return moved_or_error(total, written);
}

static uint32_t pipe_poll(struct file *file, uint32_t events)
{
    (void)events;
    const struct pipe_end *end = file->data;
    const struct pipe *pipe = end->pipe;
    uint32_t ready = 0;
    if (file->readable && pipe->bytes.length)
        ready |= READABLE;
    if (file->readable && !pipe->writers.open && pipe->writers.ever_opened != end->writers_before)
        ready |= POLLHUP;
    if (file->writable && !is_full(pipe))
        ready |= WRITABLE;
    if (file->writable && !pipe->readers.open)
        ready |= POLLERR;
    return ready;
}

static struct wait_queue *pipe_queue(struct file *file)
{
    return &pipe_of(file)->changed;
}

static int64_t pipe_ioctl(struct file *file, uint32_t command, uaddr argument)
{
    int32_t waiting = (int32_t)pipe_of(file)->bytes.length;
    return command == FIONREAD ? COPY_OUT(argument, waiting) : -ENOTTY;
}

static int64_t resize(struct pipe *pipe, uint32_t wanted)
{
    if (wanted > PIPE_CAPACITY_MAX)
        return -EINVAL;
    size_t capacity = PAGE_BYTES;
    while (capacity < wanted)
        capacity *= 2;
    if (capacity < pipe->bytes.length + pipe->padding)
        return -EBUSY;
    TRY(allowance_change(&pipe->capacity, capacity));
    wait_queue_wake(&pipe->changed, WRITABLE);
    return (int64_t)capacity;
}

static int64_t pipe_fcntl(struct file *file, uint32_t command, uint64_t argument)
{
    if (command == F_SETPIPE_SZ)
        return resize(pipe_of(file), (uint32_t)argument);
    return command == F_GETPIPE_SZ ? (int64_t)pipe_of(file)->capacity.bytes : -EINVAL;
}

static void pipe_release(struct file *file)
{
    OWNED(pipe) pipe = pipe_of(file);
    heap_free(MOVE(file->data));
    if (file->readable && --pipe->readers.open == 0)
        wait_queue_wake(&pipe->changed, WRITABLE | POLLERR);
    if (file->writable && --pipe->writers.open == 0)
        wait_queue_wake(&pipe->changed, READABLE | POLLHUP);
    if (!pipe->readers.open && !pipe->writers.open)
        inode_original(file->inode)->pipe = NULL;
}

static const struct file_ops pipe_ops = {
    .kind = &pipe_kind,
    .read = pipe_read,
    .write = pipe_write,
    .poll = pipe_poll,
    .queue = pipe_queue,
    .ioctl = pipe_ioctl,
    .fcntl = pipe_fcntl,
    .release = pipe_release,
};

const struct file_ops unattached_pipe_ops = {0};

bool file_is_pipe(const struct file *file)
{
    return file->ops == &pipe_ops;
}

/* No poll asks for it, so only those who wait in open hear of a partner. */
#define PARTNER_CAME (UINT32_C(1) << 27)

static void join(struct pipe *pipe, struct side *side)
{
    side->open++;
    side->ever_opened++;
    wait_queue_wake(&pipe->changed, PARTNER_CAME);
}

int pipe_attach(struct pipe *pipe, struct file *file)
{
    AUTO_FREE struct pipe_end *end = NEW(struct pipe_end);
    if (!end)
        return -ENOMEM;
    end->pipe = inode_original(file->inode)->pipe = pipe_take(pipe);
    file->ops = &pipe_ops;
    file->data = MOVE(end);
    if (file->readable)
        join(pipe, &pipe->readers);
    if (file->writable)
        join(pipe, &pipe->writers);
    return 0;
}

/* To its inode's pipe, which is made if there is none. */
static int attach(struct file *file)
{
    struct inode *inode = inode_original(file->inode);
    if (inode->pipe)
        return pipe_attach(inode->pipe, file);
    OWNED(pipe) pipe = pipe_allocate();
    TRY(pipe ? allowance_claim(&pipe->capacity, inode->filesystem->vfs) : -ENOMEM);
    return pipe_attach(pipe, file);
}

static int await_partner(struct file *file)
{
    struct pipe_end *end = file->data;
    const struct side *partners = file->readable ? &end->pipe->writers : &end->pipe->readers;
    uint64_t before = partners->ever_opened;
    if (partners->open)
        return 0;
    if (file->flags & O_NONBLOCK) {
        end->writers_before = before;
        return 0;
    }
    while (partners->ever_opened == before)
        TRY(wait_on(&end->pipe->changed, PARTNER_CAME, NEVER));
    return 0;
}

int fifo_open(struct inode *inode, struct file *file)
{
    if (!file->readable && !file->writable)
        return -EINVAL;
    if (file->path.mount == inode->filesystem->vfs->pipes)
        return attach(file);
    const struct pipe *pipe = inode_original(inode)->pipe;
    if (!file->readable && file->flags & O_NONBLOCK && !(pipe && pipe->readers.open))
        return -ENXIO;
    TRY(attach(file));
    int result = await_partner(file);
    if (result < 0)
        pipe_release(file);
    return result;
}

static int create_end(struct mount *mount, struct inode *inode, uint32_t flags, struct file **end)
{
    OWNED(file) file = NULL;
    TRY(file_create_pathless(mount, inode, &unattached_pipe_ops, NULL, flags, &file));
    TRY(attach(file));
    *end = MOVE(file);
    return 0;
}

int pipe_create(struct vfs *vfs, uint32_t flags, struct file **reader, struct file **writer)
{
    OWNED(inode) inode = inode_create_pathless(vfs->pipes, S_IFIFO | S_IRUSR | S_IWUSR);
    if (!inode)
        return -ENOMEM;
    OWNED(file) first = NULL;
    TRY(create_end(vfs->pipes, inode, O_RDONLY | (flags & O_NONBLOCK), &first));
    TRY(create_end(vfs->pipes, inode, O_WRONLY | flags, writer));
    *reader = MOVE(first);
    return 0;
}
