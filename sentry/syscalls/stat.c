/* Reading attributes: the stat family, access and readlink. */
#include <linux/securebits.h>
#include <unistd.h>

#include "abi/linux/files.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/fdtable.h"

enum {
    KNOWN_STAT_FLAGS = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_SYNC_TYPE
};

static int copy_stat_out(uaddr to, const struct inode *inode)
{
    const struct attributes *attributes = &inode->attributes;
    struct linux_stat status = {
        .device = inode->filesystem->device,
        .inode = attributes->number,
        .links = attributes->links,
        .mode = attributes->mode,
        .user = attributes->user,
        .group = attributes->group,
        .represented_device = attributes->device,
        .size = attributes->size,
        .block_size = PAGE_BYTES,
        .blocks = attributes->blocks,
        .accessed = attributes->accessed,
        .modified = attributes->modified,
        .changed = attributes->changed,
    };
    return COPY_OUT(to, status);
}

/* With AT_EMPTY_PATH, these calls take a null path for an empty one. */
static int resolve_for_stat(struct task *task, int directory, uaddr text, uint32_t flags,
                            struct path *path)
{
    if (flags & ~KNOWN_STAT_FLAGS)
        return -EINVAL;
    if (!uaddr_is_null(text) || !(flags & AT_EMPTY_PATH))
        return resolve_at(task, directory, text, flags, path);
    SCOPED_PATH_ARGUMENT(argument);
    argument.name = pathname_make(task->fs, "");
    TRY(path_argument_start_at(task, directory, &argument));
    return path_resolve(&argument.name, WALK_EMPTY, path);
}

int64_t sys_newfstatat(struct task *task, int directory, uaddr text, uaddr to, uint32_t flags)
{
    SCOPED_PATH(path);
    TRY(resolve_for_stat(task, directory, text, flags, &path));
    return copy_stat_out(to, path_inode(&path));
}

int64_t sys_stat(struct task *task, uaddr path, uaddr to)
{
    return sys_newfstatat(task, AT_FDCWD, path, to, 0);
}

int64_t sys_lstat(struct task *task, uaddr path, uaddr to)
{
    return sys_newfstatat(task, AT_FDCWD, path, to, AT_SYMLINK_NOFOLLOW);
}

int64_t sys_fstat(struct task *task, int fd, uaddr to)
{
    OWNED(file) file = fdtable_get_any(task->fds, fd);
    if (!file)
        return -EBADF;
    TRY(path_refresh(&file->path));
    return copy_stat_out(to, file->inode);
}

static struct linux_statx_time statx_time(struct linux_timespec time)
{
    return (struct linux_statx_time){time.seconds, (uint32_t)time.nanoseconds, 0};
}

int64_t sys_statx(struct task *task, int directory, uaddr text, uint32_t flags, uint32_t mask,
                  uaddr to)
{
    if ((mask & STATX__RESERVED) || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
        return -EINVAL;
    SCOPED_PATH(path);
    TRY(resolve_for_stat(task, directory, text, flags, &path));
    const struct attributes *attributes = &path_inode(&path)->attributes;
    uint32_t device = path_inode(&path)->filesystem->device;
    struct linux_statx status = {
        .mask = STATX_BASIC_STATS | STATX_MNT_ID | (attributes->born.seconds ? STATX_BTIME : 0),
        .block_size = PAGE_BYTES,
        .attributes = path.dentry == path.mount->root ? STATX_ATTR_MOUNT_ROOT : 0,
        .links = attributes->links,
        .user = attributes->user,
        .group = attributes->group,
        .mode = (uint16_t)attributes->mode,
        .inode = attributes->number,
        .size = (uint64_t)attributes->size,
        .blocks = attributes->blocks,
        .attributes_mask = STATX_ATTR_MOUNT_ROOT,
        .accessed = statx_time(attributes->accessed),
        .born = statx_time(attributes->born),
        .changed = statx_time(attributes->changed),
        .modified = statx_time(attributes->modified),
        .represented_major = device_major(attributes->device),
        .represented_minor = device_minor(attributes->device),
        .device_major = device_major(device),
        .device_minor = device_minor(device),
        .mount_id = path.mount->id,
    };
    return COPY_OUT(to, status);
}

static int copy_statfs_out(uaddr to, const struct mount *mount)
{
    struct filesystem *filesystem = mount->filesystem;
    struct filesystem_usage usage = {.block_size = PAGE_BYTES};
    if (filesystem->ops->usage)
        TRY(filesystem->ops->usage(filesystem, &usage));
    struct linux_statfs status = {
        .type = filesystem->ops->magic,
        .block_size = usage.block_size,
        .blocks = usage.blocks,
        .free_blocks = usage.free_blocks,
        .available_blocks = usage.available_blocks,
        .inodes = usage.inodes,
        .free_inodes = usage.free_inodes,
        .id = filesystem->device,
        .name_max = LINUX_NAME_MAX,
        .fragment_size = usage.block_size,
        .flags = LINUX_ST_VALID | mount->flags |
                 (mount->flags & MOUNT_NO_ACCESS_TIMES ? 0 : LINUX_ST_RELATIME),
    };
    return COPY_OUT(to, status);
}

int64_t sys_statfs(struct task *task, uaddr text, uaddr to)
{
    SCOPED_PATH(path);
    TRY(resolve_at(task, AT_FDCWD, text, 0, &path));
    return copy_statfs_out(to, path.mount);
}

int64_t sys_fstatfs(struct task *task, int fd, uaddr to)
{
    OWNED(file) file = fdtable_get_any(task->fds, fd);
    return file ? copy_statfs_out(to, file->path.mount) : -EBADF;
}

static int check_access(struct task *task, int directory, uaddr text, uint32_t access,
                        uint32_t flags)
{
    SCOPED_PATH(path);
    TRY(resolve_at(task, directory, text, flags, &path));
    if ((access & MAY_EXECUTE) && inode_is_regular(path_inode(&path)) &&
        (path.mount->flags & MOUNT_NO_EXECUTE))
        return -EACCES;
    return path_permission(&path, access);
}

static uint64_t real_users_capabilities(const struct credentials *credentials)
{
    if (credentials->secure_bits & SECBIT_NO_SETUID_FIXUP)
        return credentials->capabilities.effective;
    return credentials->user.real == 0 ? credentials->capabilities.permitted : 0;
}

int64_t sys_faccessat2(struct task *task, int directory, uaddr path, uint32_t access,
                       uint32_t flags)
{
    if ((access & ~(R_OK | W_OK | X_OK)) ||
        (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)))
        return -EINVAL;
    struct credentials *own = credentials_current();
    if ((flags & AT_EACCESS) ||
        (own->user.filesystem == own->user.real && own->group.filesystem == own->group.real &&
         own->capabilities.effective == real_users_capabilities(own)))
        return check_access(task, directory, path, access, flags);

    OWNED(credentials) real = credentials_copy(own);
    if (!real)
        return -ENOMEM;
    real->user.filesystem = own->user.real;
    real->group.filesystem = own->group.real;
    real->capabilities.effective = real_users_capabilities(own);
    task->caller.credentials = real;
    int result = check_access(task, directory, path, access, flags);
    task->caller.credentials = own;
    return result;
}

int64_t sys_faccessat(struct task *task, int directory, uaddr path, uint32_t access)
{
    return sys_faccessat2(task, directory, path, access, 0);
}

int64_t sys_access(struct task *task, uaddr path, uint32_t access)
{
    return sys_faccessat2(task, AT_FDCWD, path, access, 0);
}

int64_t sys_readlinkat(struct task *task, int directory, uaddr text, uaddr to, int size)
{
    if (size <= 0)
        return -EINVAL;
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, directory, text, &argument));
    SCOPED_PATH(path);
    TRY(path_resolve(&argument.name, WALK_EMPTY, &path));
    struct inode *inode = path_inode(&path);
    if (!inode_is_symlink(inode) || !inode->ops->read_link)
        return argument.name.text[0] ? -EINVAL : -ENOENT;
    char storage[LINUX_PATH_MAX];
    int64_t length = TRY(inode->ops->read_link(inode, SPAN_OF(storage)));
    struct bytes target = bytes_up_to(BYTES_OF(storage), (size_t)MIN(length, (int64_t)size));
    TRY(copy_out(to, target));
    return (int64_t)target.length;
}

int64_t sys_readlink(struct task *task, uaddr path, uaddr to, int size)
{
    return sys_readlinkat(task, AT_FDCWD, path, to, size);
}
