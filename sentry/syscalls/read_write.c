/* Moving data through a descriptor, and getting it to storage. */
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

enum direction { READING, WRITING };

/* Linux finds these faults before it looks at the buffers. A NULL `offset` is the position. */
static int get_file_for(struct task *task, enum direction direction, int fd, const int64_t *offset,
                        struct file **file)
{
    if (offset && *offset < 0)
        return -EINVAL;
    *file = fdtable_get(task->fds, fd);
    if (!*file)
        return -EBADF;
    if (offset && !file_has_offsets(*file))
        return -ESPIPE;
    return (direction == READING ? (*file)->readable : (*file)->writable) ? 0 : -EBADF;
}

static int64_t move_bytes(struct task *task, enum direction direction, struct file *file,
                          struct uio *io, int64_t *offset, uint32_t flags)
{
    uio_resume(io, task->caller.progress.moved);
    int64_t result = direction == READING ? file_read(file, io, offset, flags)
                                          : file_write(file, io, offset, flags);
    return task->caller.cut_short ? caller_end_transfer(result) : result;
}

static int64_t transfer(struct task *task, enum direction direction, int fd, uaddr buffer,
                        size_t length, int64_t *offset)
{
    OWNED(file) file = NULL;
    TRY(get_file_for(task, direction, fd, offset, &file));
    struct uio io;
    TRY(uio_single(buffer, length, &io));
    return move_bytes(task, direction, file, &io, offset, 0);
}

static int64_t transfer_vector(struct task *task, enum direction direction, int fd, uaddr vectors,
                               size_t count, int64_t *offset, uint32_t call_flags)
{
    OWNED(file) file = NULL;
    TRY(get_file_for(task, direction, fd, offset, &file));
    SCOPED_UIO(io);
    TRY(uio_vector(vectors, count, &io));
    if (io.remaining == 0)
        return 0;
    uint32_t flags = (uint32_t)TRY(io_flags_from_call(call_flags));
    return move_bytes(task, direction, file, &io, offset, flags);
}

int64_t sys_read(struct task *task, int fd, uaddr to, size_t length)
{
    return transfer(task, READING, fd, to, length, NULL);
}

int64_t sys_write(struct task *task, int fd, uaddr from, size_t length)
{
    return transfer(task, WRITING, fd, from, length, NULL);
}

int64_t sys_pread64(struct task *task, int fd, uaddr to, size_t length, int64_t offset)
{
    return transfer(task, READING, fd, to, length, &offset);
}

int64_t sys_pwrite64(struct task *task, int fd, uaddr from, size_t length, int64_t offset)
{
    return transfer(task, WRITING, fd, from, length, &offset);
}

int64_t sys_readv(struct task *task, int fd, uaddr vectors, size_t count)
{
    return transfer_vector(task, READING, fd, vectors, count, NULL, 0);
}

int64_t sys_writev(struct task *task, int fd, uaddr vectors, size_t count)
{
    return transfer_vector(task, WRITING, fd, vectors, count, NULL, 0);
}

int64_t sys_preadv(struct task *task, int fd, uaddr vectors, size_t count, int64_t offset)
{
    return transfer_vector(task, READING, fd, vectors, count, &offset, 0);
}

int64_t sys_pwritev(struct task *task, int fd, uaddr vectors, size_t count, int64_t offset)
{
    return transfer_vector(task, WRITING, fd, vectors, count, &offset, 0);
}

int64_t sys_preadv2(struct task *task, int fd, uaddr vectors, size_t count, int64_t offset,
                    uint64_t high_half, uint32_t flags)
{
    (void)high_half; /* only 32-bit programs split the offset */
    return transfer_vector(task, READING, fd, vectors, count, offset == -1 ? NULL : &offset, flags);
}

int64_t sys_pwritev2(struct task *task, int fd, uaddr vectors, size_t count, int64_t offset,
                     uint64_t high_half, uint32_t flags)
{
    (void)high_half;
    return transfer_vector(task, WRITING, fd, vectors, count, offset == -1 ? NULL : &offset, flags);
}

int64_t sys_lseek(struct task *task, int fd, int64_t offset, int whence)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    return file ? file_seek(file, offset, whence) : -EBADF;
}

int64_t sys_fallocate(struct task *task, int fd, uint32_t mode, int64_t offset, int64_t length)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    return file ? file_allocate(file, mode, offset, length) : -EBADF;
}

int64_t sys_fsync(struct task *task, int fd)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    return file ? file_sync(file, false) : -EBADF;
}

int64_t sys_fdatasync(struct task *task, int fd)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    return file ? file_sync(file, true) : -EBADF;
}

int64_t sys_sync_file_range(struct task *task, int fd, int64_t offset, int64_t length,
                            uint32_t flags)
{
    const uint32_t known =
        SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    if ((flags & ~known) || offset < 0 || length < 0 || length > INT64_MAX - offset)
        return -EINVAL;
    if (!inode_is_regular(file->inode) && !inode_is_directory(file->inode))
        return -ESPIPE;
    return (flags & SYNC_FILE_RANGE_WAIT_AFTER) && file->ops->sync ? file_sync(file, true) : 0;
}

static int sync_filesystem(struct filesystem *filesystem)
{
    return filesystem->ops->sync ? filesystem->ops->sync(filesystem) : 0;
}

int64_t sys_syncfs(struct task *task, int fd)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    return file ? sync_filesystem(file->inode->filesystem) : -EBADF;
}

int64_t sys_sync(struct task *task)
{
    /* Mounts leave a tree only when it ends. */
    for (const struct list_link *link = task->fs->tree->mounts.first; link; link = link->next)
        sync_filesystem(LINK_OWNER(link, struct mount, tree_link)->filesystem);
    return 0;
}

int64_t sys_fadvise64(struct task *task, int fd, int64_t offset, int64_t length, int advice)
{
    (void)offset;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    if (S_ISFIFO(file->inode->attributes.mode))
        return -ESPIPE;
    return length < 0 || advice < POSIX_FADV_NORMAL || advice > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

int64_t sys_readahead(struct task *task, int fd, int64_t offset, size_t length)
{
    (void)offset;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file || !file->readable)
        return -EBADF;
    return inode_is_regular(file->inode) && length <= INT64_MAX ? 0 : -EINVAL;
}
