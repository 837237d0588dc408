#include "gofer/fs/files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/xattr.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

enum { PRIVILEGED_BITS = S_ISUID | S_ISGID };

struct descriptor_path descriptor_path(int fd)
{
    struct descriptor_path path;
    (void)snprintf(path.text, sizeof(path.text), "%d", fd);
    return path;
}

int name_parse(struct bytes bytes, struct name *name)
{
    if (!span_copy_string(SPAN_OF(name->text), bytes))
        return -ENAMETOOLONG;
    if (bytes.length == 0 || strcspn(name->text, "/") != bytes.length ||
        bytes_equal_string(bytes, ".") || bytes_equal_string(bytes, ".."))
        return -EINVAL;
    return 0;
}

static struct ninep_time time_from_host(struct statx_timestamp time)
{
    return (struct ninep_time){time.tv_sec, time.tv_nsec};
}

int stat_at(int fd, const char *name, struct ninep_stat *stat)
{
    struct statx host = {0};
    TRY(FILE_CALL(SYS_statx, fd, name, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT,
                  STATX_BASIC_STATS | STATX_BTIME, &host));
    *stat = (struct ninep_stat){
        .device = makedev(host.stx_dev_major, host.stx_dev_minor),
        .inode = host.stx_ino,
        .mode = host.stx_mode,
        .user = host.stx_uid,
        .group = host.stx_gid,
        .links = host.stx_nlink,
        .special_device = makedev(host.stx_rdev_major, host.stx_rdev_minor),
        .size = host.stx_size,
        .block_size = host.stx_blksize,
        .blocks = host.stx_blocks,
        .accessed = time_from_host(host.stx_atime),
        .modified = time_from_host(host.stx_mtime),
        .changed = time_from_host(host.stx_ctime),
    };
    if (host.stx_mask & STATX_BTIME)
        stat->born = time_from_host(host.stx_btime);
    return 0;
}

int read_link_at(int fd, const char *name, struct span to)
{
    return FILE_CALL(SYS_readlinkat, fd, name, to.data, to.length);
}

static int reopen(int fd, uint32_t flags)
{
    struct descriptor_path path = descriptor_path(fd);
    return FILE_CALL(SYS_openat, AT_FDCWD, path.text, flags | O_CLOEXEC);
}

/* A bind mount of the host's /proc must not hand out the Gofer's own memory. */
static bool is_process_memory(int directory, const char *name)
{
    struct statfs filesystem = {0};
    return strcmp(name, "mem") == 0 && (FILE_CALL(SYS_fstatfs, directory, &filesystem) < 0 ||
                                        filesystem.f_type == PROC_SUPER_MAGIC);
}

int fid_walk(struct fid *from, const char *name, struct fid **fid, struct ninep_stat *stat)
{
    if (is_process_memory(from->fd, name))
        return -EACCES;
    AUTO_CLOSE int fd = *name
                            ? FILE_CALL(SYS_openat, from->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)
                            : FILE_CALL(SYS_fcntl, from->fd, F_DUPFD_CLOEXEC, 0);
    TRY(fd);
    TRY(stat_at(fd, "", stat));
    *fid = fid_adopt(move_descriptor(&fd), stat->mode & S_IFMT);
    return *fid ? 0 : -ENOMEM;
}

int fid_open(struct fid *fid, uint32_t flags)
{
    if (fid->type != S_IFREG && fid->type != S_IFDIR)
        return fid->type == S_IFLNK ? -ELOOP : -ENXIO;
    return reopen(fid->fd, flags & (O_ACCMODE | O_TRUNC | O_APPEND | O_SYNC));
}

static int change_mode(const struct ownership *ownership, struct fid *fid, uint32_t mode)
{
    if (fid->type == S_IFLNK)
        return -EOPNOTSUPP;
    if ((mode & PRIVILEGED_BITS) && fid->type != S_IFDIR && !ownership->unlimited) {
        struct ninep_stat stat;
        TRY(stat_at(fid->fd, "", &stat));
        if ((mode & S_ISUID) && stat.user != ownership->user)
            return -EPERM;
        if (stat.group != ownership->group)
            mode &= ~(uint32_t)S_ISGID;
    }
    struct descriptor_path path = descriptor_path(fid->fd);
    return FILE_CALL(SYS_fchmodat, AT_FDCWD, path.text, mode & ALLPERMS);
}

static int change_owner_and_mode(struct ownership *ownership, struct fid *fid,
                                 const struct ninep_change *change)
{
    HOLD(&ownership->lock);
    if (change->valid & (NINEP_SET_USER | NINEP_SET_GROUP)) {
        uint32_t user = change->valid & NINEP_SET_USER ? change->user : NINEP_NO_ID;
        uint32_t group = change->valid & NINEP_SET_GROUP ? change->group : NINEP_NO_ID;
        TRY(FILE_CALL(SYS_fchownat, fid->fd, "", user, group, AT_EMPTY_PATH));
    }
    return change->valid & NINEP_SET_MODE ? change_mode(ownership, fid, change->mode) : 0;
}

static int remove_foreign_privileges(struct ownership *ownership, struct fid *fid)
{
    static const struct name capabilities = {"security.capability"};
    if (!ownership->gives_capabilities && fid_get_xattr(fid, &capabilities, (struct span){0}) > 0)
        TRY(FILE_CALL(SYS_fchownat, fid->fd, "", NINEP_NO_ID, NINEP_NO_ID, AT_EMPTY_PATH));
    if (ownership->unlimited)
        return 0;
    HOLD(&ownership->lock);
    struct ninep_stat stat;
    TRY(stat_at(fid->fd, "", &stat));
    uint32_t foreign = (stat.user != ownership->user ? S_ISUID : 0) |
                       (stat.group != ownership->group ? S_ISGID : 0);
    return stat.mode & foreign ? change_mode(ownership, fid, stat.mode & ~foreign) : 0;
}

int fid_open_for_client(struct ownership *ownership, struct fid *fid, uint32_t flags)
{
    AUTO_CLOSE int fd = TRY(fid_open(fid, flags));
    if ((flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC))
        TRY(remove_foreign_privileges(ownership, fid));
    return move_descriptor(&fd);
}

static int change_size(struct ownership *ownership, struct fid *fid, uint64_t size)
{
    if (fid->type != S_IFREG)
        return fid->type == S_IFDIR ? -EISDIR : -EINVAL;
    AUTO_CLOSE int fd = TRY(fid_open_for_client(ownership, fid, O_WRONLY));
    return host_truncate(fd, size);
}

static struct timespec time_to_set(struct ninep_time time, bool wanted, bool given)
{
    if (!wanted || !given)
        return (struct timespec){0, wanted ? UTIME_NOW : UTIME_OMIT};
    return (struct timespec){time.seconds, time.nanoseconds};
}

int fid_change(struct ownership *ownership, struct fid *fid, const struct ninep_change *change)
{
    uint32_t valid = change->valid;
    if (valid & NINEP_SET_SIZE)
        TRY(change_size(ownership, fid, change->size));
    TRY(change_owner_and_mode(ownership, fid, change));
    if (valid == NINEP_SET_CHANGED)
        return FILE_CALL(SYS_fchownat, fid->fd, "", NINEP_NO_ID, NINEP_NO_ID, AT_EMPTY_PATH);
    if (!(valid & (NINEP_SET_ACCESSED | NINEP_SET_MODIFIED)))
        return 0;
    struct timespec times[2] = {
        time_to_set(change->accessed, valid & NINEP_SET_ACCESSED, valid & NINEP_SET_ACCESSED_GIVEN),
        time_to_set(change->modified, valid & NINEP_SET_MODIFIED, valid & NINEP_SET_MODIFIED_GIVEN),
    };
    return FILE_CALL(SYS_utimensat, fid->fd, "", times, AT_EMPTY_PATH);
}

static int make_symlink(struct fid *directory, const struct new_file *file)
{
    char target[PATH_MAX];
    if (!span_copy_string(SPAN_OF(target), file->target))
        return -ENAMETOOLONG;
    if (strlen(target) != file->target.length)
        return -EINVAL;
    return FILE_CALL(SYS_symlinkat, target, directory->fd, file->name->text);
}

/* Makes anything but a regular file. Only CAP_MKNOD, kept if the container has it, gets a device.
 */
static int make_special(struct fid *directory, const struct new_file *file)
{
    if (!file->name || !(file->mode & S_IFMT))
        return -EINVAL;
    if (S_ISLNK(file->mode))
        return make_symlink(directory, file);
    uint32_t mode = file->mode & ~(uint32_t)PRIVILEGED_BITS;
    if (S_ISDIR(mode))
        return FILE_CALL(SYS_mkdirat, directory->fd, file->name->text, mode & ALLPERMS);
    return FILE_CALL(SYS_mknodat, directory->fd, file->name->text, mode, file->special_device);
}

static int make_regular(struct fid *directory, const struct new_file *file)
{
    uint32_t flags = (file->flags & (O_ACCMODE | O_APPEND | O_SYNC)) | O_NOFOLLOW | O_CLOEXEC;
    flags |= file->name ? O_CREAT | O_EXCL : O_TMPFILE;
    return FILE_CALL(SYS_openat, directory->fd, file->name ? file->name->text : ".", flags,
                     file->mode & ALLPERMS & ~(uint32_t)PRIVILEGED_BITS);
}

/* As on Linux, a filesystem that has no owners or will not give this one still makes the file. */
static void finish_new_file(struct ownership *ownership, struct fid *fid,
                            const struct new_file *file, const struct ninep_stat *stat)
{
    struct ninep_change change = {.mode = file->mode, .user = file->user, .group = file->group};
    if (file->user != NINEP_NO_ID && file->user != stat->user)
        change.valid |= NINEP_SET_USER;
    if (file->group != NINEP_NO_ID && file->group != stat->group)
        change.valid |= NINEP_SET_GROUP;
    if ((file->mode & PRIVILEGED_BITS) && fid->type != S_IFDIR)
        change.valid |= NINEP_SET_MODE;
    if (change.valid)
        (void)change_owner_and_mode(ownership, fid, &change);
}

int fid_make(struct ownership *ownership, struct fid *directory, const struct new_file *file,
             struct fid **fid, int *open_fd)
{
    struct ninep_stat stat;
    if (S_ISREG(file->mode)) {
        AUTO_CLOSE int fd = TRY(make_regular(directory, file));
        TRY(stat_at(fd, "", &stat));
        *fid = fid_adopt(TRY(reopen(fd, O_PATH)), S_IFREG);
        if (!*fid)
            return -ENOMEM;
        *open_fd = move_descriptor(&fd);
    } else {
        TRY(make_special(directory, file));
        TRY(fid_walk(directory, file->name->text, fid, &stat));
    }
    finish_new_file(ownership, *fid, file, &stat);
    return 0;
}

int fid_link(struct fid *file, struct fid *directory, const struct name *name)
{
    struct descriptor_path path = descriptor_path(file->fd);
    return FILE_CALL(SYS_linkat, AT_FDCWD, path.text, directory->fd, name->text, AT_SYMLINK_FOLLOW);
}

int fid_get_xattr(struct fid *fid, const struct name *name, struct span to)
{
    struct descriptor_path path = descriptor_path(fid->fd);
    if (!name->text[0])
        return FILE_CALL(SYS_listxattr, path.text, to.data, to.length);
    return FILE_CALL(SYS_getxattr, path.text, name->text, to.data, to.length);
}

/* Setting or removing one could let more users execute another's set-ID file. */
static bool is_access_control_list(const struct name *name)
{
    return strncmp(name->text, XATTR_SYSTEM_PREFIX, XATTR_SYSTEM_PREFIX_LEN) == 0;
}

int fid_set_xattr(struct fid *fid, const struct name *name, struct bytes value, int flags)
{
    if (is_access_control_list(name))
        return -EOPNOTSUPP;
    struct descriptor_path path = descriptor_path(fid->fd);
    return FILE_CALL(SYS_setxattr, path.text, name->text, value.data, value.length, flags);
}

int fid_remove_xattr(struct fid *fid, const struct name *name)
{
    if (is_access_control_list(name))
        return -EOPNOTSUPP;
    struct descriptor_path path = descriptor_path(fid->fd);
    return FILE_CALL(SYS_removexattr, path.text, name->text);
}

bool host_entry_read(struct reader *records, struct host_entry *entry)
{
    const size_t before_type = 2 * sizeof(uint64_t) + sizeof(uint16_t);
    entry->inode = read_u64(records);
    entry->next_offset = read_u64(records);
    struct reader record = reader_make(read_bytes(records, read_u16(records) - before_type));
    entry->type = read_u8(&record);
    entry->name = bytes_up_to(record.rest, bytes_find(record.rest, '\0'));
    return !records->failed;
}
