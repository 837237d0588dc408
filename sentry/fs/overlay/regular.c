/* A regular file that was opened before its bytes were copied up. Its data is the lower file. */
#include <unistd.h>

#include "sentry/fs/overlay/origin.h"
#include "sentry/vfs/file_image.h"

static int64_t regular_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    struct file *source = reads_through(file->inode) ? file->data : NULL;
    return source ? source->ops->read(source, io, offset, flags)
                  : tmpfs_regular_ops.read(file, io, offset, flags);
}

static int64_t regular_write(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    if (io->remaining > 0)
        TRY(copy_contents_up(file->inode, INT64_MAX));
    return tmpfs_regular_ops.write(file, io, offset, flags);
}

static int64_t regular_seek(struct file *file, int64_t offset, int whence)
{
    if (!reads_through(file->inode) || whence == SEEK_SET || whence == SEEK_CUR)
        return tmpfs_regular_ops.seek(file, offset, whence);
    if (file->data)
        return file_seek(file->data, offset, whence);
    TRY(inode_refresh(file->inode));
    return file_seek_plainly(file, offset, whence, file->inode->attributes.size);
}

static int64_t regular_fcntl(struct file *file, uint32_t command, uint64_t argument)
{
    return tmpfs_regular_ops.fcntl(file, command, argument);
}

static int regular_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
    TRY(copy_contents_up(file->inode, INT64_MAX));
    return tmpfs_regular_ops.allocate(file, mode, offset, length);
}

/* A shared mapping must show the writes of whoever has the file open for them. */
static int regular_map(struct file *file, bool shared, bool may_write, struct host_file **host)
{
    if (shared && (may_write || file->inode->writers > 0))
        TRY(copy_contents_up(file->inode, INT64_MAX));
    return reads_through(file->inode) ? file_map(file->data, shared, false, host)
                                      : tmpfs_regular_ops.map(file, shared, may_write, host);
}

/* A Gofer's file keeps no account of its mappings. */
static void regular_unmap(struct file *file, bool shared, bool may_write)
{
    tmpfs_regular_ops.unmap(file, shared, may_write);
}

static void regular_release(struct file *file)
{
    if (file->data)
        file_put(file->data);
}

const struct file_ops overlay_regular_ops = {
    .seekable = true,
    .kind = &reopened_file_kind,
    .read = regular_read,
    .write = regular_write,
    .seek = regular_seek,
    .fcntl = regular_fcntl,
    .sync = tmpfs_sync,
    .allocate = regular_allocate,
    .map = regular_map,
    .unmap = regular_unmap,
    .release = regular_release,
};
