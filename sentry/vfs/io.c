/* Reading, writing, seeking and listing: the checks and events around a file's operations. */
#include <dirent.h>
#include <linux/falloc.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "abi/linux/files.h"
#include "sentry/vfs/change.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/file.h"
#include "sentry/vfs/notify.h"

enum {
    ENTRY_HEADER_BYTES = 19, /* number, next position, length and type */
    ENTRY_ALIGNMENT = 8,
};

static bool is_stored(const struct file *file)
{
    return file->ops->seekable && inode_is_regular(file->inode);
}

int io_flags_from_call(uint32_t call_flags)
{
    if (call_flags &
        ~(RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND | LINUX_RWF_NOAPPEND))
        return -EOPNOTSUPP;
    if ((call_flags & RWF_APPEND) && (call_flags & LINUX_RWF_NOAPPEND))
        return -EINVAL;
    return (call_flags & RWF_DSYNC ? IO_SYNC_DATA : 0) | (call_flags & RWF_SYNC ? IO_SYNC_ALL : 0) |
           (call_flags & RWF_NOWAIT ? IO_NONBLOCK : 0) | (call_flags & RWF_APPEND ? IO_APPEND : 0) |
           (call_flags & LINUX_RWF_NOAPPEND ? IO_NO_APPEND : 0);
}

static uint32_t with_file_flags(const struct file *file, uint32_t flags)
{
    if (file->flags & O_NONBLOCK)
        flags |= IO_NONBLOCK;
    if ((file->flags & O_APPEND) && !(flags & IO_NO_APPEND))
        flags |= IO_APPEND;
    if (file->flags & O_DSYNC)
        flags |= (file->flags & O_SYNC) == O_SYNC ? IO_SYNC_ALL : IO_SYNC_DATA;
    return flags;
}

static int check_extent(const struct file *file, int64_t offset, size_t length)
{
    return is_stored(file) && (offset < 0 || length > (uint64_t)(INT64_MAX - offset)) ? -EINVAL : 0;
}

static int64_t read_from(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    if (!file->readable)
        return -EBADF;
    if (inode_is_directory(file->inode))
        return -EISDIR;
    if (!file->ops->read)
        return -EINVAL;
    TRY(check_extent(file, *offset, io->remaining));
    int64_t count = TRY(file->ops->read(file, io, offset, with_file_flags(file, flags)));
    if (count > 0)
        notify_dentry(file->path.dentry, IN_ACCESS);
    return count;
}

static int apply_size_limit(struct file *file, struct uio *io, int64_t offset, uint32_t flags)
{
    uint64_t limit = caller_limit(RLIMIT_FSIZE);
    if (limit == RLIM_INFINITY || file->inode->filesystem->ops->uncached)
        return 0;
    if (flags & IO_APPEND) {
        TRY(inode_refresh(file->inode));
        offset = file->inode->attributes.size;
    }
    if ((uint64_t)offset >= limit) {
        caller_raise(SIGXFSZ);
        return -EFBIG;
    }
    uio_truncate(io, limit - (uint64_t)offset);
    return 0;
}

static int64_t write_to(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    if (!file->writable)
        return -EBADF;
    if (!file->ops->write)
        return -EINVAL;
    TRY(check_extent(file, *offset, io->remaining));
    flags = with_file_flags(file, flags);
    if (is_stored(file) && io->remaining > 0) {
        TRY(apply_size_limit(file, io, *offset, flags));
        TRY(file_drop_privileges(file));
    }
    int64_t count = TRY(file->ops->write(file, io, offset, flags));
    if (count > 0)
        notify_dentry(file->path.dentry, IN_MODIFY);
    return count;
}

typedef int64_t transfer(struct file *file, struct uio *io, int64_t *offset, uint32_t flags);

static int64_t transfer_at(transfer *move, struct file *file, struct uio *io, int64_t *offset,
                           uint32_t flags)
{
    if (offset)
        return file_has_offsets(file) ? move(file, io, offset, flags) : -ESPIPE;
    OWNED(mutex) locked = is_stored(file) ? mutex_lock(&file->position_lock) : NULL;
    return move(file, io, &file->position, flags);
}

int64_t file_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    return transfer_at(read_from, file, io, offset, flags);
}

int64_t file_write(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    return transfer_at(write_to, file, io, offset, flags);
}

int64_t file_read_at(struct file *file, struct span to, int64_t offset)
{
    struct uio io = uio_to_span(to);
    while (io.remaining > 0 && TRY(file_read(file, &io, &offset, 0)) > 0)
        continue;
    return (int64_t)io.moved;
}

int64_t file_seek_plainly(const struct file *file, int64_t offset, int whence, int64_t size)
{
    if (whence == SEEK_DATA || whence == SEEK_HOLE) {
        if (offset < 0 || offset >= size)
            return -ENXIO;
        return whence == SEEK_DATA ? offset : size;
    }
    int64_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? file->position : size;
    return __builtin_add_overflow(base, offset, &offset) || offset < 0 ? -EINVAL : offset;
}

static int64_t find_position(struct file *file, int64_t offset, int whence)
{
    if (file->ops->seek)
        return file->ops->seek(file, offset, whence);
    if (!file_has_offsets(file))
        return -ESPIPE;
    if (whence != SEEK_SET && whence != SEEK_CUR)
        TRY(inode_refresh(file->inode));
    return file_seek_plainly(file, offset, whence, file->inode->attributes.size);
}

int64_t file_seek(struct file *file, int64_t offset, int whence)
{
    if (whence < SEEK_SET || whence > SEEK_HOLE)
        return -EINVAL;
    SCOPED_LOCK(&file->position_lock);
    file->position = TRY(find_position(file, offset, whence));
    return file->position;
}

int file_sync(struct file *file, bool data_only)
{
    return file->ops->sync ? file->ops->sync(file, data_only) : -EINVAL;
}

int file_truncate(struct file *file, int64_t size)
{
    if (size < 0 || !inode_is_regular(file->inode) || !file->writable)
        return -EINVAL;
    return path_resize(&file->path, file, size);
}

static bool is_allocation_mode(uint32_t mode)
{
    switch (mode & ~FALLOC_FL_KEEP_SIZE) {
    case 0:
    case FALLOC_FL_ZERO_RANGE:
    case FALLOC_FL_UNSHARE_RANGE:
        return true;
    case FALLOC_FL_PUNCH_HOLE:
        return mode & FALLOC_FL_KEEP_SIZE;
    case FALLOC_FL_COLLAPSE_RANGE:
    case FALLOC_FL_INSERT_RANGE:
        return !(mode & FALLOC_FL_KEEP_SIZE);
    default:
        return false;
    }
}

int file_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
    if (offset < 0 || length <= 0)
        return -EINVAL;
    if (!is_allocation_mode(mode))
        return -EOPNOTSUPP;
    if (!file->writable)
        return -EBADF;
    if (!inode_is_regular(file->inode))
        return S_ISFIFO(file->inode->attributes.mode) ? -ESPIPE : -ENODEV;
    if (length > INT64_MAX - offset)
        return -EFBIG;
    if (!file->ops->allocate)
        return -EOPNOTSUPP;
    if (!(mode & (FALLOC_FL_KEEP_SIZE | FALLOC_FL_COLLAPSE_RANGE)))
        TRY(inode_check_growth(file->inode, offset + length));
    TRY(file_drop_privileges(file));
    TRY(file->ops->allocate(file, mode, offset, length));
    notify_dentry(file->path.dentry, IN_MODIFY);
    return 0;
}

/* The old format has the type in an entry's last byte, and the new one before its name. */
bool listing_add(struct listing *listing, struct bytes name, uint64_t number, uint32_t mode,
                 int64_t next)
{
    size_t length = (ENTRY_HEADER_BYTES + name.length + ENTRY_ALIGNMENT) & -ENTRY_ALIGNMENT;
    listing->full |= length > writer_room(&listing->writer);
    if (listing->full)
        return false;
    struct span entry = write_reserve(&listing->writer, length);
    span_zero(entry);
    struct writer writer = writer_make(entry);
    write_u64(&writer, number);
    write_u64(&writer, (uint64_t)next);
    write_u16(&writer, (uint16_t)length);
    if (listing->old_format)
        entry.data[length - 1] = IFTODT(mode);
    else
        write_u8(&writer, IFTODT(mode));
    write_bytes(&writer, name);
    listing->position = next;
    return true;
}

static int list_entries(struct file *file, struct listing *listing)
{
    const struct dentry *dentry = file->path.dentry;
    const struct inode *parent = dentry->parent ? dentry->parent->inode : file->inode;
    if (listing->position == 0)
        listing_add(listing, bytes_of_string("."), file->inode->attributes.number, S_IFDIR, 1);
    if (listing->position == 1)
        listing_add(listing, bytes_of_string(".."), parent->attributes.number, S_IFDIR,
                    LISTING_START);
    return listing->full || !file->ops->list ? 0 : file->ops->list(file, listing);
}

int64_t file_list(struct file *file, struct span to, bool old_format)
{
    if (!inode_is_directory(file->inode))
        return -ENOTDIR;
    SCOPED_LOCK(&file->position_lock);
    SCOPED_DIRECTORY_LOCK(file->inode);
    if (file->inode->removed)
        return -ENOENT;
    struct listing listing = {file->position, writer_make(to), old_format, false};
    int result = list_entries(file, &listing);
    file->position = listing.position;
    notify_dentry(file->path.dentry, IN_ACCESS);
    if (listing.writer.used > 0)
        return (int64_t)listing.writer.used;
    return result == 0 && listing.full ? -EINVAL : result;
}
