/* Moving bytes between descriptors. */
#include "sentry/fs/pipe/transfer.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

enum { SPLICE_FLAGS = SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT };

/* A descriptor with the address of its offset, which may be null. */
struct end_argument {
    int fd;
    uaddr address;
    int64_t offset;
    struct transfer_end end;
};

static void end_argument_free(struct end_argument *argument)
{
    if (argument->end.file)
        file_put(argument->end.file);
}

#define SCOPED_END(name, descriptor, offset_address)                         \
    __attribute__((cleanup(end_argument_free))) struct end_argument name = { \
        .fd = (descriptor), .address = (offset_address)}

static int find_files(struct task *task, struct end_argument *source, struct end_argument *target)
{
    source->end.file = fdtable_get(task->fds, source->fd);
    target->end.file = fdtable_get(task->fds, target->fd);
    return source->end.file && target->end.file ? 0 : -EBADF;
}

static int load_offset(struct end_argument *argument)
{
    if (uaddr_is_null(argument->address))
        return 0;
    argument->end.offset = &argument->offset;
    return COPY_IN(argument->offset, argument->address);
}

static int store_offset(const struct end_argument *argument)
{
    return argument->end.offset ? COPY_OUT(argument->address, argument->offset) : 0;
}

static bool is_pipe_with_offset(const struct end_argument *argument)
{
    return S_ISFIFO(argument->end.file->inode->attributes.mode) &&
           !uaddr_is_null(argument->address);
}

int64_t sys_splice(struct task *task, int source_fd, uaddr source_offset, int target_fd,
                   uaddr target_offset, size_t length, uint32_t flags)
{
    if (length == 0)
        return 0;
    if (flags & ~(uint32_t)SPLICE_FLAGS)
        return -EINVAL;
    SCOPED_END(source, source_fd, source_offset);
    SCOPED_END(target, target_fd, target_offset);
    TRY(find_files(task, &source, &target));
    if (is_pipe_with_offset(&source) || is_pipe_with_offset(&target))
        return -ESPIPE;
    TRY(load_offset(&source));
    TRY(load_offset(&target));
    int64_t count = TRY(transfer_splice(source.end, target.end, length, flags & SPLICE_F_NONBLOCK));
    TRY(store_offset(&source));
    TRY(store_offset(&target));
    return count;
}

int64_t sys_tee(struct task *task, int source_fd, int target_fd, size_t length, uint32_t flags)
{
    if (flags & ~(uint32_t)SPLICE_FLAGS)
        return -EINVAL;
    if (length == 0)
        return 0;
    OWNED(file) source = fdtable_get(task->fds, source_fd);
    OWNED(file) target = fdtable_get(task->fds, target_fd);
    if (!source || !target)
        return -EBADF;
    return transfer_tee(source, target, length, flags & SPLICE_F_NONBLOCK);
}

int64_t sys_vmsplice(struct task *task, int fd, uaddr vectors, size_t count, uint32_t flags)
{
    if (flags & ~(uint32_t)SPLICE_FLAGS)
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    SCOPED_UIO(io);
    TRY(uio_vector(vectors, count, &io));
    if (io.remaining == 0)
        return 0;
    if (!S_ISFIFO(file->inode->attributes.mode))
        return -EBADF;
    uint32_t io_flags = flags & SPLICE_F_NONBLOCK ? IO_NONBLOCK : 0;
    if (!file->writable)
        return file_read(file, &io, NULL, io_flags);
    return file_is_pipe(file) ? pipe_write_some(file, &io, io_flags)
                              : file_write(file, &io, NULL, io_flags);
}

/* The offsets have gone past what earlier runs of the call moved. */
static size_t length_left(const struct task *task, size_t length)
{
    size_t moved = task->caller.progress.moved;
    return moved ? MAX(MIN(length, (size_t)LINUX_TRANSFER_MAX), moved) - moved : length;
}

int64_t sys_sendfile(struct task *task, int target_fd, int source_fd, uaddr offset, size_t length)
{
    SCOPED_END(source, source_fd, offset);
    SCOPED_END(target, target_fd, uaddr_make(0));
    TRY(load_offset(&source));
    TRY(find_files(task, &source, &target));
    int64_t result = transfer_send(source.end, target.end.file, length_left(task, length));
    TRY(store_offset(&source));
    return caller_end_transfer(result);
}

int64_t sys_copy_file_range(struct task *task, int source_fd, uaddr source_offset, int target_fd,
                            uaddr target_offset, size_t length, uint32_t flags)
{
    SCOPED_END(source, source_fd, source_offset);
    SCOPED_END(target, target_fd, target_offset);
    TRY(find_files(task, &source, &target));
    TRY(load_offset(&source));
    TRY(load_offset(&target));
    if (flags)
        return -EINVAL;
    int64_t count = TRY(transfer_copy_range(source.end, target.end, length_left(task, length)));
    TRY(store_offset(&source));
    TRY(store_offset(&target));
    return caller_end_transfer(count);
}
