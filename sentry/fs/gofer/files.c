/* Open files. A regular file's data never passes through the Gofer. */
#include <linux/falloc.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <unistd.h>

#include "platform/base/syscall.h"
#include "sentry/fs/bounce.h"
#include "sentry/fs/gofer/call.h"
#include "sentry/fs/gofer/entries.h"
#include "sentry/fs/gofer/events.h"
#include "sentry/fs/gofer/operations.h"
#include "sentry/fs/gofer/quota.h"
#include "sentry/vfs/file_image.h"
#include "sentry/vfs/lock.h"

enum { APPEND_BYTES_WHOLE = 16 * 1024 * 1024 }; /* a longer append may be interleaved with others */

/* A deleted file keeps its blocks while it is open. */
enum { LINGERING_BYTES_MAX = 1024 * 1024 };

static struct host_file *descriptor_of(const struct file *file)
{
    const struct opening *opening = file->data;
    return opening->host;
}

/* The first read after a change is the one that moves the access time, and raises no event. */
static void note_read(struct node *node)
{
    node->stale |= !node->was_read;
    node->was_read = true;
}

static int64_t read_regular(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)flags;
    BOUNCE_BUFFER(bounce);
    int fd = descriptor_of(file)->fd;
    int64_t total = 0;
    note_read(node_of(file->inode));
    while (io->remaining) {
        struct span chunk = uio_room(io, bounce);
        int64_t position = *offset;
        int64_t count = HOST_CALL(HOST_BRIEF, host_read(fd, chunk, position, 0));
        if (count > 0)
            count = uio_put(io, bytes_slice(span_bytes(chunk), 0, (size_t)count));
        if (count < 0)
            return total ?: count;
        *offset += count;
        total += count;
        if ((size_t)count < chunk.length)
            break;
    }
    return total;
}

static bool has_set_id_bit(const struct node *node)
{
    return node->inode.attributes.mode & (S_ISUID | S_ISGID);
}

/* Keeps chown and chmod out until the bits are back, which would undo them. NULL without a bit. */
static struct mutex *lock_if_privileged(struct node *node)
{
    return has_set_id_bit(node) ? mutex_lock(&node->inode.lock) : NULL;
}

/* The set-ID bits that a change of contents must leave: the VFS has removed any that it must not.
 */
static uint32_t privileged_mode(struct node *node)
{
    if (!has_set_id_bit(node) || gofer_refresh(&node->inode) < 0)
        return 0;
    return has_set_id_bit(node) ? node->inode.attributes.mode & ALLPERMS : 0;
}

/* The Sentry has no capabilities, so the host takes those bits away whenever it changes a file. */
static void note_written(struct node *node, uint32_t kept_mode)
{
    node_mark_stale(node);
    if (kept_mode)
        (void)gofer_change(&node->inode,
                           &(struct attribute_change){.fields = CHANGE_MODE, .mode = kept_mode});
}

/* Runs without the kernel lock. A file that can write has a descriptor to itself. */
static int64_t write_chunk(int fd, struct bytes chunk, int64_t *position, uint32_t flags)
{
    int host_flags = flags & IO_SYNC_ALL ? RWF_SYNC : flags & IO_SYNC_DATA ? RWF_DSYNC : 0;
    if (!(flags & IO_APPEND)) {
        int64_t count = TRY(host_write(fd, chunk, *position, host_flags));
        *position += count;
        return count;
    }
    int64_t count = TRY(host_write(fd, chunk, HOST_OWN_POSITION, host_flags | RWF_APPEND));
    *position = MAX(HOST_SYSCALL(SYS_lseek, fd, 0, SEEK_CUR), 0);
    return count;
}

static int64_t write_chunks(struct file *file, struct span buffer, struct uio *io, int64_t *offset,
                            uint32_t flags)
{
    int fd = descriptor_of(file)->fd;
    enum host_wait wait = flags & (IO_SYNC_ALL | IO_SYNC_DATA) ? HOST_LONG : HOST_BRIEF;
    int64_t total = 0;
    while (io->remaining) {
        struct bytes chunk;
        int error = uio_view(io, buffer, &chunk);
        if (error < 0)
            return total ?: error;
        int64_t got = (int64_t)chunk.length;
        int64_t position = *offset;
        int64_t count =
            quota_pay_write(node_of(file->inode), position, chunk.length, flags & IO_APPEND);
        if (count == 0)
            count = HOST_CALL(wait, write_chunk(fd, chunk, &position, flags));
        if (count < got)
            uio_rewind(io, (size_t)(got - MAX(count, 0)));
        if (count < 0)
            return total ?: count;
        *offset = position;
        total += count;
        if (count < got)
            break;
    }
    return total;
}

static int64_t write_regular(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    BOUNCE_BUFFER(bounce);
    size_t whole_length = MIN(io->remaining, (size_t)APPEND_BYTES_WHOLE);
    AUTO_FREE uint8_t *whole = (flags & IO_APPEND) && whole_length > BOUNCE_BYTES
                                   ? NEW_ARRAY(uint8_t, whole_length)
                                   : NULL;
    struct span buffer = whole ? span_make(whole, whole_length) : bounce;

    struct node *node = node_of(file->inode);
    OWNED(mutex) locked = lock_if_privileged(node);
    uint32_t kept_mode = privileged_mode(node);
    SCOPED_OWN_CHANGE(node);
    int64_t result = write_chunks(file, buffer, io, offset, flags);
    if (result > 0)
        file->inode->attributes.size = MAX(file->inode->attributes.size, *offset);
    note_written(node, kept_mode);
    return result;
}

int gofer_truncate(struct file *file, int64_t size)
{
    struct node *node = node_of(file->inode);
    int fd = descriptor_of(file)->fd;
    OWNED(mutex) locked = lock_if_privileged(node);
    uint32_t kept_mode = privileged_mode(node);
    SCOPED_OWN_CHANGE(node);
    TRY(HOST_CALL(HOST_BRIEF, host_truncate(fd, (uint64_t)size)));
    file->inode->attributes.size = size;
    note_written(node, kept_mode);
    return 0;
}

static int allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
    struct node *node = node_of(file->inode);
    if (!(mode & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE))) {
        TRY(quota_pay(node_gofer(node), MAX((uint64_t)length, (uint64_t)NINEP_QUOTA_BLOCK)));
        TRY(quota_pay_size(node, (uint64_t)offset + (uint64_t)length));
    }
    int fd = descriptor_of(file)->fd;
    OWNED(mutex) locked = lock_if_privileged(node);
    uint32_t kept_mode = privileged_mode(node);
    SCOPED_OWN_CHANGE(node);
    int result = (int)HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_fallocate, fd, mode, offset, length));
    note_written(node, kept_mode);
    return result;
}

static int64_t seek(struct file *file, int64_t offset, int whence)
{
    if (whence == SEEK_SET || whence == SEEK_CUR)
        return file_seek_plainly(file, offset, whence, 0);
    int fd = descriptor_of(file)->fd;
    return HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_lseek, fd, offset, whence));
}

static int sync_regular(struct file *file, bool data_only)
{
    int fd = descriptor_of(file)->fd;
    return (int)HOST_CALL(HOST_LONG, HOST_SYSCALL(data_only ? SYS_fdatasync : SYS_fsync, fd));
}

static int map(struct file *file, bool shared, bool may_write, struct host_file **host)
{
    if (shared && may_write)
        TRY(quota_pay_mapping(node_of(file->inode)));
    *host = host_file_take(descriptor_of(file));
    (*host)->may_linger = !file->writable && file->inode->attributes.size <= LINGERING_BYTES_MAX;
    return 0;
}

static int lock_whole_file(struct file *file, const struct lock_request *request)
{
    struct node *node = node_of(file->inode);
    if (!node->whole_locks)
        node->whole_locks = host_file_take(descriptor_of(file));
    int fd = node->whole_locks->fd;
    int kind = request->type == F_UNLCK ? LOCK_UN : request->type == F_RDLCK ? LOCK_SH : LOCK_EX;
    return (int)HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_flock, fd, kind | LOCK_NB));
}

/* The one descriptor that holds a node's locks must be able to take both kinds. */
static int choose_range_holder(struct file *file)
{
    struct node *node = node_of(file->inode);
    OWNED(host_file) holder = NULL;
    if (!(file->readable && file->writable)) {
        int result = node_open_on_host(node, O_RDWR, &holder);
        if (result == -ENOMEM || result == -ENFILE)
            return -ENOLCK;
        node->closed_writer |= result == 0;
    }
    if (!node->range_locks)
        node->range_locks = host_file_take(holder ?: descriptor_of(file));
    return 0;
}

static int lock_range(struct file *file, struct lock_request *request)
{
    struct node *node = node_of(file->inode);
    if (!node->range_locks && !request->test && request->type != F_UNLCK)
        TRY(choose_range_holder(file));
    int fd = (node->range_locks ?: descriptor_of(file))->fd;
    struct flock lock = {
        .l_type = (short)request->type,
        .l_start = request->first,
        .l_len = request->last == LOCK_TO_END ? 0 : request->last - request->first + 1,
    };
    int command = request->test ? F_OFD_GETLK : F_OFD_SETLK;
    TRY((int)HOST_CALL(HOST_BRIEF, HOST_SYSCALL(SYS_fcntl, fd, command, &lock)));
    if (!request->test)
        return 0;
    request->type = lock.l_type;
    if (lock.l_type != F_UNLCK) {
        request->first = lock.l_start;
        request->last = lock.l_len ? lock.l_start + (lock.l_len - 1) : LOCK_TO_END;
        request->pid = MIN(lock.l_pid, 0); /* its holder is outside our pid namespace */
    }
    return 0;
}

static int host_lock(struct file *file, struct lock_request *request)
{
    return request->whole_file ? lock_whole_file(file, request) : lock_range(file, request);
}

/* While the descriptor lasts, learning what our own writes did costs no round trip. */
static void finish_writing(struct node *node, struct host_file *descriptor)
{
    events_drain(node_gofer(node));
    node_mark_stale(node);
    if (node->inode.attributes.links > 0 && !node->reader)
        (void)node_stat_descriptor(node, descriptor);
    node->closed_writer = true;
}

void release_opening(struct file *file)
{
    struct node *node = node_of(file->inode);
    AUTO_FREE struct opening *opening = file->data;
    if (file->writable)
        finish_writing(node, opening->host);
    list_remove(&opening->link);
    drop_descriptor(&opening->host);
    if (list_is_empty(&node->openings)) {
        drop_descriptor(&node->range_locks);
        drop_descriptor(&node->whole_locks);
        /* A network filesystem catches up with its server when a file is opened. */
        if (!node_in_watched_directory(node) && node != node_share(node)->root)
            drop_descriptor(&node->reader);
    }
    node_touch(node);
}

#define REGULAR_FILE_OPS                                                                         \
    .seekable = true, .kind = &reopened_file_kind, .read = read_regular, .write = write_regular, \
    .seek = seek, .sync = sync_regular, .allocate = allocate, .map = map,                        \
    .release = release_opening

static const struct file_ops root_file_ops = {REGULAR_FILE_OPS};
static const struct file_ops volume_file_ops = {REGULAR_FILE_OPS, .host_lock = host_lock};

/* A descriptor that can write is never kept: the host would refuse to run the file. */
static int obtain_descriptor(struct node *node, const struct file *file, struct host_file **host)
{
    uint32_t access = !file->writable ? O_RDONLY : file->readable ? O_RDWR : O_WRONLY;
    OWNED(host_file) created = MOVE(node->created);
    if (created && node->created_access == access) {
        *host = MOVE(created);
        return 0;
    }
    if (access == O_RDONLY && (node->reader || node_open_with_siblings(node))) {
        node->opened_ahead = false;
        *host = host_file_take(node->reader);
        return 0;
    }
    TRY(node_open_on_host(node, access, host));
    if (access == O_RDONLY)
        node_keep_reader(node, *host);
    return 0;
}

int gofer_open(struct inode *inode, struct file *file)
{
    struct node *node = node_of(inode);
    AUTO_FREE struct opening *opening = NEW(struct opening);
    if (!opening)
        return -ENOMEM;
    if (inode_is_directory(inode)) {
        if (!node->fid)
            TRY(node_describe_again(node, 0));
        file->ops = &gofer_directory_ops;
    } else {
        TRY(obtain_descriptor(node, file, &opening->host));
        file->ops = node_share(node)->is_volume ? &volume_file_ops : &root_file_ops;
    }
    list_append(&node->openings, &opening->link);
    node_touch(node);
    file->data = MOVE(opening);
    return 0;
}
