#include "sentry/fs/host/host.h"

#include <sys/uio.h>

#include "platform/base/syscall.h"
#include "sentry/fs/bounce.h"
#include "sentry/fs/host/inherited.h"

int64_t inherited_read(struct file *file, struct uio *to, int64_t *offset, uint32_t flags,
                       piece_reader *read_piece)
{
    BOUNCE_BUFFER(buffer);
    size_t total = 0;
    while (to->remaining) {
        int64_t got = read_piece(file, span_up_to(buffer, to->remaining), offset, flags);
        int64_t count = got > 0 ? uio_put(to, span_bytes(span_up_to(buffer, (size_t)got))) : got;
        total += (size_t)MAX(count, 0);
        if (count < BOUNCE_BYTES || inherited_of(file->inode)->is_stream)
            return moved_or_error(total, count);
    }
    return (int64_t)total;
}

int64_t inherited_write(struct file *file, struct uio *from, int64_t *offset, uint32_t flags,
                        piece_writer *write_piece)
{
    BOUNCE_BUFFER(buffer);
    struct bytes pending = {0};
    size_t total = 0;
    while (pending.length || from->remaining) {
        if (pending.length == 0) {
            int64_t got = uio_get(from, buffer);
            if (got < 0)
                return moved_or_error(total, got);
            pending = span_bytes(span_up_to(buffer, (size_t)got));
        }
        int64_t count = write_piece(file, pending, offset, flags);
        if (count <= 0) {
            uio_rewind(from, pending.length);
            return moved_or_error(total, count);
        }
        total += (size_t)count;
        pending = bytes_after(pending, (size_t)count);
    }
    return (int64_t)total;
}

static int descriptor_of(struct file *file)
{
    return inherited_of(file->inode)->host->fd;
}

/* The first file moves the host's position, which others share; one opened anew has its own. */
static bool shares_position(const struct file *file)
{
    return file->data;
}

static int64_t host_offset(const struct file *file, const int64_t *offset)
{
    return shares_position(file) && offset == &file->position ? HOST_OWN_POSITION : *offset;
}

static int64_t read_stored(struct file *file, struct span to, int64_t *offset, uint32_t flags)
{
    (void)flags;
    int fd = descriptor_of(file);
    int64_t at = host_offset(file, offset);
    int64_t count = TRY(HOST_CALL(HOST_BRIEF, host_read(fd, to, at, 0)));
    *offset += count;
    return count;
}

static int64_t write_stored(struct file *file, struct bytes from, int64_t *offset, uint32_t flags)
{
    int fd = descriptor_of(file);
    int64_t at = host_offset(file, offset);
    int host_flags = (flags & IO_APPEND ? RWF_APPEND : 0) | (flags & IO_SYNC_ALL ? RWF_SYNC : 0) |
                     (flags & IO_SYNC_DATA ? RWF_DSYNC : 0);
    int64_t count = TRY(HOST_CALL(HOST_BRIEF, host_write(fd, from, at, host_flags)));
    *offset += count;
    return count;
}

static int64_t stored_read(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    return inherited_read(file, to, offset, flags, read_stored);
}

static int64_t stored_write(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    return inherited_write(file, from, offset, flags, write_stored);
}

static int64_t stored_seek(struct file *file, int64_t offset, int whence)
{
    if (shares_position(file))
        return HOST_SYSCALL(SYS_lseek, descriptor_of(file), offset, whence);
    TRY(inode_refresh(file->inode));
    return file_seek_plainly(file, offset, whence, file->inode->attributes.size);
}

static int stored_sync(struct file *file, bool data_only)
{
    int fd = descriptor_of(file);
    return (int)HOST_CALL(HOST_LONG, HOST_SYSCALL(data_only ? SYS_fdatasync : SYS_fsync, fd));
}

static int stored_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length)
{
    int fd = descriptor_of(file);
    return (int)HOST_CALL(HOST_LONG, HOST_SYSCALL(SYS_fallocate, fd, mode, offset, length));
}

static int stored_map(struct file *file, bool shared, bool may_write, struct host_file **host)
{
    (void)shared, (void)may_write;
    if (!inode_is_regular(file->inode))
        return -ENODEV;
    *host = host_file_take(inherited_of(file->inode)->host);
    return 0;
}

#define STORED_OPS                                                                         \
    .seekable = true, .kind = &inherited_kind, .read = stored_read, .write = stored_write, \
    .seek = stored_seek, .sync = stored_sync, .allocate = stored_allocate, .map = stored_map

static uint32_t always_ready(struct file *file, uint32_t events)
{
    (void)file, (void)events;
    return POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;
}

static const struct file_ops stored_ops = {STORED_OPS};
const struct file_ops inherited_former_stream_ops = {STORED_OPS, .poll = always_ready};

/* As /dev/stdout does, through /proc. */
static int reopen(struct inode *inode, struct file *file)
{
    file->ops = inherited_of(inode)->is_stream ? &inherited_stream_ops : &stored_ops;
    return 0;
}

/* The descriptor's access mode is all that the container was given. */
static int check_access(struct inode *inode, uint32_t access)
{
    uint32_t mode = inherited_of(inode)->host_flags & O_ACCMODE;
    uint32_t allowed = (mode != O_WRONLY ? MAY_READ : 0) | (mode != O_RDONLY ? MAY_WRITE : 0);
    return access & ~allowed ? -EACCES : 0;
}

static struct linux_timespec guest_time(struct timespec time)
{
    return (struct linux_timespec){time.tv_sec, time.tv_nsec};
}

static int refresh(struct inode *inode)
{
    if (inherited_of(inode)->is_stream)
        return 0;
    struct stat status = {0};
    TRY((int)HOST_SYSCALL(SYS_fstat, inherited_of(inode)->host->fd, &status));
    inode->attributes.size = status.st_size;
    inode->attributes.blocks = (uint64_t)status.st_blocks;
    inode->attributes.accessed = guest_time(status.st_atim);
    inode->attributes.modified = guest_time(status.st_mtim);
    inode->attributes.changed = guest_time(status.st_ctim);
    return 0;
}

/* Only the size reaches the host. */
static int change_inherited(struct inode *inode, const struct attribute_change *change)
{
    int fd = inherited_of(inode)->host->fd;
    uint64_t size = (uint64_t)change->size;
    if (change->fields & CHANGE_SIZE)
        TRY(HOST_CALL(HOST_BRIEF, host_truncate(fd, size)));
    return inode_apply_change(inode, change);
}

static void release_inherited(struct inode *inode)
{
    struct inherited *inherited = inherited_of(inode);
    watch_stop(&inherited->watch);
    host_file_put(inherited->host);
    heap_free(inherited);
}

static const struct inode_ops inherited_ops = {
    .kind = &inherited_inode_kind,
    .open = reopen,
    .opens_every_type = true,
    .refresh = refresh,
    .change = change_inherited,
    .permission = check_access,
    .release = release_inherited,
};

static uint32_t guest_mode(uint32_t host_mode)
{
    bool kept = S_ISREG(host_mode) || S_ISCHR(host_mode) || S_ISBLK(host_mode);
    return kept ? host_mode & (S_IFMT | DEFFILEMODE) : S_IFIFO | S_IRUSR | S_IWUSR;
}

static int create_inode(struct filesystem *filesystem, struct host_file *host,
                        const struct stat *status, struct inode **created)
{
    struct inherited *inherited = NEW(struct inherited);
    if (!inherited)
        return -ENOMEM;
    inherited->host = host_file_take(host);
    OWNED(inode) inode = &inherited->inode;
    inode_init(inode, filesystem, &inherited_ops, guest_mode(status->st_mode),
               filesystem_next_number(filesystem));
    inode->attributes.user = credentials_current()->user.filesystem;
    inode->attributes.group = credentials_current()->group.filesystem;
    inode->attributes.device = (uint32_t)status->st_rdev;
    inherited->host_flags = (uint32_t)TRY((int)HOST_SYSCALL(SYS_fcntl, host->fd, F_GETFL));
    int watched = inherited_watch(inherited);
    if (watched < 0 && watched != -EPERM)
        return watched;
    *created = MOVE(inode);
    return 0;
}

int inherited_file_create(struct vfs *vfs, int fd, int number, struct file **file)
{
    OWNED(host_file) host = host_file_adopt(fd);
    if (!host)
        return -ENOMEM;
    struct stat status = {0};
    TRY((int)HOST_SYSCALL(SYS_fstat, fd, &status));
    if (S_ISDIR(status.st_mode))
        return -EISDIR;
    bool is_pipe = S_ISFIFO(guest_mode(status.st_mode));
    struct mount *mount = is_pipe ? vfs->pipes : vfs->anonymous;
    OWNED(inode) inode = NULL;
    TRY(create_inode(mount->filesystem, host, &status, &inode));
    inherited_of(inode)->number = number;
    uint32_t flags = inherited_of(inode)->host_flags & (O_ACCMODE | O_APPEND | O_NONBLOCK);
    if (is_pipe)
        return file_create_pathless(mount, inode, &inherited_stream_ops, NULL, flags, file);
    TRY(file_open_unlinked(mount, inode, bytes_of_string("inherited"), flags, file));
    (*file)->data = inherited_of(inode);
    return 0;
}
