#include "sentry/vfs/open.h"

#include <stdio.h>

#include "abi/linux/files.h"
#include "sentry/vfs/change.h"
#include "sentry/vfs/create.h"
#include "sentry/vfs/lease.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/vfs.h"
#include "sentry/vfs/walker.h"

enum {
    PATH_ONLY_FLAGS = O_PATH | O_DIRECTORY | O_NOFOLLOW,
    FLAGS_FOR_OPENING_ONLY = O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC,
    CREATE_ATTEMPTS = 8,
};

static int open_device(struct file *file)
{
    uint32_t device = file->inode->attributes.device;
    uint32_t minor = device_minor(device);
    LIST_FOR_EACH (struct device_driver, driver, &file->inode->filesystem->vfs->drivers, link) {
        if (driver->major == device_major(device) &&
            minor - driver->first_minor < driver->minor_count)
            return driver->open(driver, minor, file);
    }
    return -ENXIO;
}

static int open_by_type(struct file *file)
{
    struct inode *inode = file->inode;
    struct vfs *vfs = inode->filesystem->vfs;
    if (inode_is_regular(inode) || inode_is_directory(inode) || inode->ops->opens_every_type)
        return inode->ops->open ? inode->ops->open(inode, file) : -ENXIO;
    if (S_ISCHR(inode->attributes.mode))
        return open_device(file);
    if (S_ISFIFO(inode->attributes.mode) && vfs->open_fifo)
        return vfs->open_fifo(inode, file);
    return -ENXIO;
}

int file_open_unchecked(const struct path *path, uint32_t flags, struct file **file)
{
    OWNED(file) opened = file_create(path, flags | LINUX_O_LARGEFILE);
    if (!opened)
        return -ENOMEM;
    struct inode *inode = opened->inode;
    if (inode_is_regular(inode)) {
        if (opened->writable && inode->writers < 0)
            return -ETXTBSY;
        opened->counts_as_writer = opened->writable;
        inode->writers += opened->writable;
        TRY(leases_break(inode, (flags & O_ACCMODE) != O_RDONLY, !(flags & O_NONBLOCK)));
    }
    TRY(open_by_type(opened));
    CHECK(opened->ops);
    opened->flags &= ~FLAGS_FOR_OPENING_ONLY;
    opened->is_open = true;
    notify_dentry(path->dentry, IN_OPEN);
    *file = MOVE(opened);
    return 0;
}

static uint32_t access_for(uint32_t flags)
{
    uint32_t mode = flags & O_ACCMODE;
    return (mode != O_WRONLY ? MAY_READ : 0) |
           (mode != O_RDONLY || (flags & O_TRUNC) ? MAY_WRITE : 0);
}

static int check_openable(const struct path *path, uint32_t flags)
{
    struct inode *inode = path_inode(path);
    uint32_t mode = inode->attributes.mode;
    uint32_t access = access_for(flags);
    if (S_ISLNK(mode))
        return -ELOOP;
    if (S_ISDIR(mode) && ((access & MAY_WRITE) || (flags & O_CREAT)))
        return -EISDIR;
    if ((S_ISCHR(mode) || S_ISBLK(mode)) && (path->mount->flags & MOUNT_NO_DEVICES))
        return -EACCES;
    if (S_ISREG(mode) && (flags & O_TRUNC))
        TRY(path_check_writable(path));
    TRY(path_permission(path, access));
    if ((flags & O_NOATIME) && !inode_is_callers(inode))
        return -EPERM;
    return (flags & O_DIRECT) && !S_ISREG(mode) ? -EINVAL : 0;
}

int file_open_path(const struct path *path, uint32_t flags, struct file **file)
{
    static const struct file_ops path_only_ops = {0};
    if ((flags & O_DIRECTORY) && !inode_is_directory(path_inode(path)))
        return -ENOTDIR;
    if (flags & O_PATH) {
        *file = file_create(path, flags & PATH_ONLY_FLAGS);
        if (!*file)
            return -ENOMEM;
        (*file)->ops = &path_only_ops;
        return 0;
    }
    TRY(check_openable(path, flags));
    OWNED(file) opened = NULL;
    TRY(file_open_unchecked(path, flags, &opened));
    if ((flags & O_TRUNC) && inode_is_regular(opened->inode))
        TRY(path_resize(path, opened, 0));
    *file = MOVE(opened);
    return 0;
}

/* Gives whether it made the file. The host can make or remove the name between the two steps. */
static int find_or_create(const struct walk *walk, const struct creation *creation,
                          struct dentry **child)
{
    uint32_t flags = creation->open_flags;
    SCOPED_DIRECTORY_LOCK(path_inode(&walk->at));
    for (int attempt = 1;; attempt++) {
        if (!(flags & O_EXCL)) {
            TRY(dentry_lookup(walk->at.dentry, walk->name, flags, child));
            if ((*child)->inode)
                return false;
            dentry_put(MOVE(*child));
        }
        int result = directory_create(&walk->at, walk->name, creation, child);
        if (result != -EEXIST || (flags & O_EXCL) || attempt == CREATE_ATTEMPTS)
            return result < 0 ? result : true;
    }
}

static int open_or_create(const struct pathname *name, uint32_t flags, uint32_t mode,
                          struct file **file)
{
    SCOPED_WALK(walk);
    TRY(walk_to_parent(&walk, name));
    while (walk.kind == COMPONENT_NAME) {
        if (walk.wants_directory)
            return -EISDIR;
        TRY(walk_prepare_change(&walk));
        struct creation creation =
            creation_make(path_inode(&walk.at), S_IFREG | mode, name->context->umask);
        creation.open_flags = flags;
        OWNED(dentry) child = NULL;
        if (TRY(find_or_create(&walk, &creation, &child))) {
            TRY(file_open_unchecked(&(struct path){walk.at.mount, child}, flags, file));
            (*file)->created = true;
            return 0;
        }
        if (TRY(walk_last_onto(&walk, child, !(flags & O_NOFOLLOW))) == WALK_ARRIVED)
            break;
    }
    if (walk.kind != COMPONENT_NAME)
        TRY(walk_last(&walk, false, flags));
    if (flags & O_EXCL)
        return -EEXIST;
    TRY(walk_finish(&walk));
    return file_open_path(&walk.at, flags, file);
}

static int open_unnamed(const struct pathname *name, uint32_t flags, uint32_t mode,
                        struct file **file)
{
    if (!(flags & O_DIRECTORY) || (flags & O_ACCMODE) == O_RDONLY)
        return -EINVAL;
    SCOPED_PATH(parent);
    TRY(path_resolve(name, WALK_DIRECTORY | (flags & O_NOFOLLOW ? 0 : WALK_FOLLOW), &parent));
    struct inode *directory = path_inode(&parent);
    SCOPED_DIRECTORY_LOCK(directory);
    TRY(directory_check_changeable(&parent));
    if (!directory->ops->create_unnamed)
        return -EOPNOTSUPP;
    struct creation creation = creation_make(directory, S_IFREG | mode, name->context->umask);
    creation.open_flags = flags;
    OWNED(inode) inode = NULL;
    TRY(directory->ops->create_unnamed(directory, &creation, &inode));
    inode->linkable = !(flags & O_EXCL);

    char label[32];
    (void)snprintf(label, sizeof(label), "#%lu", inode->attributes.number);
    OWNED(dentry) dentry = dentry_create(parent.dentry, bytes_of_string(label), inode);
    return dentry ? file_open_unchecked(&(struct path){parent.mount, dentry}, flags, file)
                  : -ENOMEM;
}

int file_open(const struct pathname *name, uint32_t flags, uint32_t mode, struct file **file)
{
    if (flags & O_PATH)
        flags &= PATH_ONLY_FLAGS;
    if (flags & (O_SYNC & ~O_DSYNC))
        flags |= O_DSYNC;
    if ((flags & O_CREAT) && (flags & O_DIRECTORY))
        return -EINVAL;
    if (flags & LINUX_O_TMPFILE_BIT)
        return open_unnamed(name, flags, mode & ALLPERMS, file);
    if (flags & O_CREAT)
        return open_or_create(name, flags, mode & ALLPERMS, file);

    SCOPED_WALK(walk);
    TRY(walk_to_parent(&walk, name));
    uint32_t hint = flags & O_PATH ? NOT_OPENING : flags;
    while (TRY(walk_last(&walk, !(flags & O_NOFOLLOW), hint)) == WALK_AGAIN)
        continue;
    TRY(walk_finish(&walk));
    return file_open_path(&walk.at, flags, file);
}

int file_open_executable(const struct pathname *name, uint32_t walk_flags, struct file **file)
{
    SCOPED_PATH(path);
    TRY(path_resolve(name, walk_flags, &path));
    struct inode *inode = path_inode(&path);
    if (inode_is_symlink(inode))
        return -ELOOP;
    if (!inode_is_regular(inode) || (path.mount->flags & MOUNT_NO_EXECUTE))
        return -EACCES;
    TRY(inode_permission(inode, MAY_EXECUTE));
    return inode->writers > 0 ? -ETXTBSY : file_open_unchecked(&path, O_RDONLY, file);
}

int file_deny_write(struct file *file)
{
    if (file->inode->writers > 0)
        return -ETXTBSY;
    file->inode->writers--;
    return 0;
}

void file_allow_write(struct file *file)
{
    CHECK(file->inode->writers < 0);
    file->inode->writers++;
}
