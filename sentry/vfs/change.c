#include "sentry/vfs/change.h"

#include <signal.h>
#include <sys/resource.h>

#include "sentry/vfs/lease.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/xattr.h"

static uint32_t events_for(uint32_t fields)
{
    uint32_t events = 0;
    uint32_t times = fields & (CHANGE_ACCESSED | CHANGE_MODIFIED);
    if ((fields & (CHANGE_MODE | CHANGE_USER | CHANGE_GROUP)) ||
        times == (CHANGE_ACCESSED | CHANGE_MODIFIED))
        events |= IN_ATTRIB;
    if ((fields & CHANGE_SIZE) || times == CHANGE_MODIFIED)
        events |= IN_MODIFY;
    return times == CHANGE_ACCESSED ? events | IN_ACCESS : events;
}

static int commit(const struct path *path, const struct attribute_change *change)
{
    struct inode *inode = path_inode(path);
    if (!inode->ops->change)
        return -EPERM;
    TRY(inode->ops->change(inode, change));
    notify_dentry(path->dentry, events_for(change->fields));
    return 0;
}

static bool may_keep_set_group(uint32_t group)
{
    return credentials_in_group(credentials_current(), group) || caller_capable(CAP_FSETID);
}

/* Without group execution the set-group-ID bit gives no privilege, and a member keeps it. */
static void add_loss_of_set_ids(const struct inode *inode, struct attribute_change *change)
{
    uint32_t mode = inode->attributes.mode;
    uint32_t lost = mode & (S_ISUID | S_ISGID);
    if (!(mode & S_IXGRP) && may_keep_set_group(inode->attributes.group))
        lost &= ~S_ISGID;
    if (lost) {
        change->fields |= CHANGE_MODE;
        change->mode = mode & ALLPERMS & ~lost;
    }
}

static int drop_capabilities(struct inode *inode)
{
    if (!inode->given_capabilities || !inode_is_regular(inode) || !inode->ops->remove_xattr)
        return 0;
    int result = inode->ops->remove_xattr(inode, XATTR_CAPABILITIES);
    if (result < 0 && result != -ENODATA)
        return result;
    inode->given_capabilities = false;
    return 0;
}

/* A change can block, and a set-ID bit that one owner was allowed must not land on the next. */
static struct mutex *lock_ownership(struct inode *inode)
{
    return inode_is_directory(inode) ? NULL : mutex_lock(&inode->lock);
}

int path_change_mode(const struct path *path, struct file *file, uint32_t mode)
{
    struct inode *inode = path_inode(path);
    OWNED(mutex) locked = lock_ownership(inode);
    TRY(path_check_writable(path));
    if (inode_is_symlink(inode))
        return -EOPNOTSUPP;
    if (!inode_is_callers(inode))
        return -EPERM;
    if (!may_keep_set_group(inode->attributes.group))
        mode &= ~S_ISGID;
    return commit(path, &(struct attribute_change){
                            .fields = CHANGE_MODE, .mode = mode & ALLPERMS, .file = file});
}

static bool may_change_owner(const struct attributes *attributes, uint32_t user, uint32_t group)
{
    const struct credentials *credentials = credentials_current();
    if (caller_capable(CAP_CHOWN) || (user == ID_UNCHANGED && group == ID_UNCHANGED))
        return true;
    if (attributes->user != credentials->user.filesystem ||
        (user != ID_UNCHANGED && user != attributes->user))
        return false;
    return group == ID_UNCHANGED || group == attributes->group ||
           credentials_in_group(credentials, group);
}

int path_change_owner(const struct path *path, struct file *file, uint32_t user, uint32_t group)
{
    struct inode *inode = path_inode(path);
    OWNED(mutex) locked = lock_ownership(inode);
    TRY(path_check_writable(path));
    if (!may_change_owner(&inode->attributes, user, group))
        return -EPERM;
    struct attribute_change change = {.user = user, .group = group, .file = file};
    change.fields =
        (user != ID_UNCHANGED ? CHANGE_USER : 0) | (group != ID_UNCHANGED ? CHANGE_GROUP : 0);
    if (!inode_is_directory(inode))
        add_loss_of_set_ids(inode, &change);
    if ((change.fields & CHANGE_MODE) && !inode_is_callers(inode))
        return -EPERM;
    TRY(drop_capabilities(inode));
    return commit(path, &change);
}

static bool is_valid_time(struct linux_timespec time)
{
    return time.nanoseconds == UTIME_NOW || time.nanoseconds == UTIME_OMIT ||
           (time.nanoseconds >= 0 && time.nanoseconds < SECOND);
}

int path_change_times(const struct path *path, struct file *file, struct linux_timespec accessed,
                      struct linux_timespec modified)
{
    struct inode *inode = path_inode(path);
    if (!is_valid_time(accessed) || !is_valid_time(modified))
        return -EINVAL;
    TRY(path_check_writable(path));
    if (!inode_is_callers(inode)) {
        if (accessed.nanoseconds != UTIME_NOW || modified.nanoseconds != UTIME_NOW)
            return -EPERM;
        TRY(inode_permission(inode, MAY_WRITE));
    }
    struct attribute_change change = {.accessed = accessed, .modified = modified, .file = file};
    change.fields = (accessed.nanoseconds != UTIME_OMIT ? CHANGE_ACCESSED : 0) |
                    (modified.nanoseconds != UTIME_OMIT ? CHANGE_MODIFIED : 0);
    return commit(path, &change);
}

int inode_check_growth(struct inode *inode, int64_t size)
{
    if ((uint64_t)size <= caller_limit(RLIMIT_FSIZE))
        return 0;
    TRY(inode_refresh(inode));
    if (size <= inode->attributes.size)
        return 0;
    caller_raise(SIGXFSZ);
    return -EFBIG;
}

int path_resize(const struct path *path, struct file *file, int64_t size)
{
    struct inode *inode = path_inode(path);
    if (inode->writers < 0)
        return -ETXTBSY;
    if (!inode->ops->change)
        return 0; /* its contents are made up as it is read */
    TRY(inode_check_growth(inode, size));
    TRY(drop_capabilities(inode));
    struct attribute_change change = {.fields = CHANGE_SIZE, .size = size, .file = file};
    if (!caller_capable(CAP_FSETID))
        add_loss_of_set_ids(inode, &change);
    return commit(path, &change);
}

int path_truncate(const struct path *path, int64_t size)
{
    struct inode *inode = path_inode(path);
    if (!inode_is_regular(inode))
        return inode_is_directory(inode) ? -EISDIR : -EINVAL;
    TRY(path_permission(path, MAY_WRITE));
    TRY(leases_break(inode, true, true));
    return path_resize(path, NULL, size);
}

int file_drop_privileges(struct file *file)
{
    TRY(drop_capabilities(file->inode));
    if (!(file->inode->attributes.mode & (S_ISUID | S_ISGID)) || caller_capable(CAP_FSETID))
        return 0;
    struct attribute_change change = {.file = file};
    add_loss_of_set_ids(file->inode, &change);
    return change.fields ? commit(&file->path, &change) : 0;
}
