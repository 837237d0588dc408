#include "sentry/fs/pipe/transfer.h"

#include "sentry/fs/bounce.h"

#define RETRY_PERIOD (10 * MILLISECOND)

static int check_access(const struct file *source, const struct file *target)
{
    return source->readable && target->writable ? 0 : -EBADF;
}

/* Not directories, nor event counters and their like, whose inodes have no type. */
static bool carries_bytes(const struct file *file)
{
    return file->inode->attributes.mode & S_IFMT && !inode_is_directory(file->inode);
}

static bool is_fifo(const struct file *file)
{
    return S_ISFIFO(file->inode->attributes.mode);
}

static int check_offset(struct transfer_end end, size_t length)
{
    if (!end.offset)
        return 0;
    bool fits = *end.offset >= 0 && length <= (uint64_t)(INT64_MAX - *end.offset);
    return end.file->ops->seekable && fits ? 0 : -EINVAL;
}

/* Gives zero at once if the file is ready. */
static int await_file(struct file *file, uint32_t events, bool nonblocking)
{
    events |= POLLERR | POLLHUP;
    while (file_queue(file) && !(file_poll(file, events) & events)) {
        if (nonblocking || file->flags & O_NONBLOCK)
            return -EAGAIN;
        TRY(wait_on(file_queue(file), events, NEVER));
    }
    return 0;
}

/* What the source reports while the target, too, looks ready; otherwise zero. */
static uint32_t readiness(struct file *source, struct file *target)
{
    const uint32_t readable = POLLIN | POLLRDHUP | POLLERR | POLLHUP;
    return file_poll(target, POLLOUT) & (POLLOUT | POLLERR | POLLHUP)
               ? file_poll(source, readable) & readable
               : 0;
}

/* An attempt holds a pipe's mutex, so all the waiting is done here, between attempts. */
static int64_t move_through_pipe(struct transfer_end source, struct transfer_end target,
                                 size_t length, bool nonblocking, bool keep)
{
    bool drains = file_is_pipe(source.file);
    if (source.file->inode == target.file->inode)
        return -EINVAL;
    if (drains && file_is_pipe(target.file))
        nonblocking |= ((source.file->flags | target.file->flags) & O_NONBLOCK) != 0;
    for (uint32_t ready = 0;;) {
        int64_t count = drains ? pipe_drain_to(source.file, target, length, keep)
                               : pipe_fill_from(target.file, source, length);
        if (count != -EAGAIN)
            return count;
        uint32_t was_ready = ready;
        ready = readiness(source.file, target.file);
        /* A datagram socket that is shut down, or has a queued error, looks ready for ever. */
        if (was_ready && ready) {
            if (nonblocking || (drains ? target : source).file->flags & O_NONBLOCK)
                return -EAGAIN;
            if (was_ready & POLLRDHUP)
                return 0;
            wait_sleep(clock_deadline_after(RETRY_PERIOD));
        }
        TRY(await_file(source.file, POLLIN, nonblocking));
        TRY(await_file(target.file, POLLOUT, nonblocking && is_fifo(target.file)));
        if (caller_current()->interrupted)
            return -ERESTARTSYS;
        fiber_yield();
    }
}

int64_t transfer_splice(struct transfer_end source, struct transfer_end target, size_t length,
                        bool nonblocking)
{
    TRY(check_access(source.file, target.file));
    length = MIN(length, (size_t)LINUX_TRANSFER_MAX);
    TRY(check_offset(source, length));
    TRY(check_offset(target, length));
    if (!carries_bytes(source.file) || !carries_bytes(target.file) ||
        (!file_is_pipe(source.file) && !file_is_pipe(target.file)) ||
        (!is_fifo(target.file) && target.file->flags & O_APPEND))
        return -EINVAL;
    return move_through_pipe(source, target, length, nonblocking, false);
}

int64_t transfer_tee(struct file *source, struct file *target, size_t length, bool nonblocking)
{
    TRY(check_access(source, target));
    if (!file_is_pipe(source) || !is_fifo(target))
        return -EINVAL;
    return move_through_pipe((struct transfer_end){source, NULL},
                             (struct transfer_end){target, NULL}, length, nonblocking, true);
}

static int64_t position_of(struct transfer_end end)
{
    return end.offset ? *end.offset : file_seek(end.file, 0, SEEK_CUR);
}

/* The source advances by what the target took, so a short write loses nothing. */
static int64_t copy_stored(struct transfer_end source, struct transfer_end target, size_t length)
{
    BOUNCE_BUFFER(buffer);
    int64_t start = TRY(position_of(source));
    size_t total = 0;
    int64_t count = 0;
    while (total < length && !(total && caller_is_interrupted())) {
        struct uio to = uio_to_span(span_up_to(buffer, length - total));
        int64_t got = count = file_read(source.file, &to, &(int64_t){start + (int64_t)total}, 0);
        if (got <= 0)
            break;
        struct uio from = uio_from_bytes(span_bytes(span_up_to(buffer, (size_t)got)));
        count = file_write(target.file, &from, target.offset, 0);
        total += (size_t)MAX(count, 0);
        if (count < BOUNCE_BYTES) /* the end of the source, the length or the target's room */
            break;
        fiber_yield();
    }
    if (source.offset)
        *source.offset += (int64_t)total;
    else if (total)
        TRY(file_seek(source.file, start + (int64_t)total, SEEK_SET));
    return moved_or_error(total, count);
}

int64_t transfer_send(struct transfer_end source, struct file *target, size_t length)
{
    if (source.file->readable && source.offset && !source.file->ops->seekable)
        return -ESPIPE;
    TRY(check_access(source.file, target));
    length = MIN(length, (size_t)LINUX_TRANSFER_MAX);
    TRY(check_offset(source, length));
    if (!carries_bytes(source.file) || !carries_bytes(target) || is_fifo(source.file))
        return -EINVAL;
    struct transfer_end to = {target, NULL};
    if (file_is_pipe(target))
        return length ? move_through_pipe(source, to, length, false, false) : 0;
    if (!source.file->ops->seekable || (!is_fifo(target) && target->flags & O_APPEND))
        return -EINVAL;
    return copy_stored(source, to, length);
}

int64_t transfer_copy_range(struct transfer_end source, struct transfer_end target, size_t length)
{
    struct inode *from = source.file->inode;
    struct inode *to = target.file->inode;
    if (inode_is_directory(from) || inode_is_directory(to))
        return -EISDIR;
    if (!inode_is_regular(from) || !inode_is_regular(to))
        return -EINVAL;
    TRY(target.file->flags & O_APPEND ? -EBADF : check_access(source.file, target.file));
    if (from->filesystem != to->filesystem)
        return -EXDEV;
    TRY(inode_refresh(from));
    uint64_t from_start = (uint64_t)(source.offset ? *source.offset : TRY(position_of(source)));
    uint64_t to_start = (uint64_t)(target.offset ? *target.offset : TRY(position_of(target)));
    if (from_start + length < from_start || to_start + length < to_start)
        return -EOVERFLOW;
    if (from_start > INT64_MAX || to_start > INT64_MAX)
        return -EINVAL;
    if (to_start == INT64_MAX)
        return -EFBIG;
    uint64_t size = (uint64_t)from->attributes.size;
    length = MIN(MIN(length, size - MIN(size, from_start)), INT64_MAX - to_start);
    if (from == to && to_start < from_start + length && from_start < to_start + length)
        return -EINVAL;
    return copy_stored(source, target, MIN(length, (size_t)LINUX_TRANSFER_MAX));
}
