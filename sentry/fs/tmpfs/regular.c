#include <unistd.h>

#include "abi/linux/memfd.h"
#include "sentry/fs/bounce.h"
#include "sentry/fs/tmpfs/node.h"
#include "sentry/vfs/file_image.h"

enum {
    WRITE_SEALS = F_SEAL_WRITE | F_SEAL_FUTURE_WRITE,
    CONTENT_SEALS = WRITE_SEALS | F_SEAL_SHRINK | F_SEAL_GROW,
    ALL_SEALS = CONTENT_SEALS | F_SEAL_SEAL | LINUX_SEAL_EXEC,
};

static struct contents *contents_of(struct file *file)
{
    return &node_of(file->inode)->contents;
}

void tmpfs_publish_size(struct node *node)
{
    node->inode.attributes.size = node->contents.size;
    node->inode.attributes.blocks = node->contents.page_count * (PAGE_BYTES / S_BLKSIZE);
}

static int check_growth(const struct contents *contents, int64_t end)
{
    return end > contents->size && contents->seals & F_SEAL_GROW ? -EPERM : 0;
}

static int check_writing(const struct contents *contents)
{
    return contents->seals & WRITE_SEALS ? -EPERM : 0;
}

int tmpfs_resize(struct node *node, int64_t size)
{
    SCOPED_LOCK(&node->writing);
    TRY(check_growth(&node->contents, size));
    if (size < node->contents.size && node->contents.seals & F_SEAL_SHRINK)
        return -EPERM;
    TRY(contents_resize(&node->contents, size));
    tmpfs_publish_size(node);
    return 0;
}

static int64_t regular_read(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    (void)flags;
    struct contents *contents = contents_of(file);
    file_mark_accessed(file);
    BOUNCE_BUFFER(buffer);
    size_t total = 0;
    while (to->remaining && *offset < contents->size) {
        int64_t count = contents_read(contents, span_up_to(buffer, to->remaining), *offset);
        if (count > 0)
            count = uio_put(to, span_bytes(span_up_to(buffer, (size_t)count)));
        if (count <= 0)
            return moved_or_error(total, count);
        total += (size_t)count;
        *offset += count;
    }
    return (int64_t)total;
}

static int64_t write_piece(struct node *node, struct uio *from, int64_t offset)
{
    BOUNCE_BUFFER(buffer);
    if (offset == INT64_MAX)
        return -EFBIG;
    int64_t got = TRY(uio_get(from, span_up_to(buffer, (size_t)(INT64_MAX - offset))));
    int64_t count =
        contents_write(&node->contents, span_bytes(span_up_to(buffer, (size_t)got)), offset);
    if (count != got)
        uio_rewind(from, (size_t)(got - MAX(count, 0)));
    tmpfs_publish_size(node);
    return count;
}

static int64_t regular_write(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    struct node *node = node_of(file->inode);
    if (from->remaining == 0)
        return 0;
    SCOPED_LOCK(&node->writing);
    int64_t position = flags & IO_APPEND ? node->contents.size : *offset;
    TRY(check_writing(&node->contents));
    TRY(check_growth(&node->contents,
                     position + MIN((int64_t)from->remaining, INT64_MAX - position)));
    inode_mark_modified(file->inode);
    size_t total = 0;
    while (from->remaining) {
        int64_t count = write_piece(node, from, position + (int64_t)total);
        if (count <= 0)
            return moved_or_error(total, count);
        total += (size_t)count;
        *offset = position + (int64_t)total;
    }
    return (int64_t)total;
}

static int64_t regular_seek(struct file *file, int64_t offset, int whence)
{
    if (whence == SEEK_DATA || whence == SEEK_HOLE)
        return contents_seek(contents_of(file), offset, whence);
    return file_seek_plainly(file, offset, whence, contents_of(file)->size);
}

static int change_allocation(struct contents *contents, uint32_t mode, int64_t offset,
                             int64_t length)
{
    if (mode & FALLOC_FL_PUNCH_HOLE) {
        TRY(check_writing(contents));
        return contents_punch(contents, offset, length);
    }
    TRY(check_growth(contents, offset + length));
    TRY(contents_reserve(contents, offset, length));
    bool grows = !(mode & FALLOC_FL_KEEP_SIZE) && offset + length > contents->size;
    return grows ? contents_resize(contents, offset + length) : 0;
}

static int regular_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
    if (mode & ~(uint32_t)(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
        return -EOPNOTSUPP;
    struct node *node = node_of(file->inode);
    SCOPED_LOCK(&node->writing);
    int result = change_allocation(&node->contents, mode, offset, length);
    tmpfs_publish_size(node);
    if (result == 0)
        inode_mark_modified(file->inode);
    return result;
}

static int regular_map(struct file *file, bool shared, bool may_write, struct host_file **host)
{
    struct contents *contents = contents_of(file);
    bool writes = shared && may_write;
    TRY(contents_move_to_host(contents));
    if (writes)
        TRY(check_writing(contents));
    node_of(file->inode)->was_mapped_for_writing |= writes;
    file_mark_accessed(file);
    *host = host_file_take(writes ? contents->host : contents->read_only);
    return 0;
}

static void regular_unmap(struct file *file, bool shared, bool may_write)
{
    if (shared && may_write)
        contents_recount(contents_of(file));
}

static int add_seals(struct file *file, uint32_t seals)
{
    if (!file->writable)
        return -EPERM;
    if (seals & ~(uint32_t)ALL_SEALS)
        return -EINVAL;
    struct node *node = node_of(file->inode);
    SCOPED_LOCK(&node->writing);
    if (node->contents.seals & F_SEAL_SEAL)
        return -EPERM;
    if (seals & LINUX_SEAL_EXEC && file->inode->attributes.mode & EXECUTE_BITS)
        seals |= CONTENT_SEALS;
    return contents_seal(&node->contents, seals);
}

static int64_t regular_fcntl(struct file *file, uint32_t command, uint64_t argument)
{
    if (command == F_ADD_SEALS)
        return add_seals(file, (uint32_t)argument);
    return command == F_GET_SEALS ? (int64_t)contents_of(file)->seals : -EINVAL;
}

const struct file_ops tmpfs_regular_ops = {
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
};
