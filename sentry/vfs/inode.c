#include "sentry/vfs/inode.h"

#include "sentry/core/duration.h"

enum { SECONDS_PER_DAY = 24 * 60 * 60 };

static bool capabilities_allow(uint32_t mode, uint32_t access)
{
    bool only_reads = !(access & MAY_WRITE) && (S_ISDIR(mode) || !(access & MAY_EXECUTE));
    if (only_reads && caller_capable(CAP_DAC_READ_SEARCH))
        return true;
    if ((access & MAY_EXECUTE) && !S_ISDIR(mode) && !(mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return false;
    return caller_capable(CAP_DAC_OVERRIDE);
}

int inode_check_mode(const struct inode *inode, uint32_t access)
{
    const struct credentials *credentials = credentials_current();
    const struct attributes *attributes = &inode->attributes;
    uint32_t granted = attributes->mode;
    if (attributes->user == credentials->user.filesystem)
        granted >>= 6;
    else if (credentials_in_group(credentials, attributes->group))
        granted >>= 3;
    return !(access & ~granted) || capabilities_allow(attributes->mode, access) ? 0 : -EACCES;
}

int inode_permission(struct inode *inode, uint32_t access)
{
    return inode->ops->permission ? inode->ops->permission(inode, access)
                                  : inode_check_mode(inode, access);
}

bool inode_is_callers(const struct inode *inode)
{
    return inode->attributes.user == credentials_current()->user.filesystem ||
           caller_capable(CAP_FOWNER);
}

void inode_mark_changed(struct inode *inode)
{
    inode->attributes.changed = nanoseconds_to_timespec(clock_realtime());
}

void inode_mark_modified(struct inode *inode)
{
    inode_mark_changed(inode);
    inode->attributes.modified = inode->attributes.changed;
}

static bool is_after(struct linux_timespec left, struct linux_timespec right)
{
    return left.seconds != right.seconds ? left.seconds > right.seconds
                                         : left.nanoseconds > right.nanoseconds;
}

/* The rule of the relatime mount option. */
void inode_mark_accessed(struct inode *inode)
{
    struct attributes *attributes = &inode->attributes;
    struct linux_timespec now = nanoseconds_to_timespec(clock_realtime());
    if (!is_after(attributes->accessed, attributes->modified) ||
        !is_after(attributes->accessed, attributes->changed) ||
        attributes->accessed.seconds <= now.seconds - SECONDS_PER_DAY)
        attributes->accessed = now;
}

int inode_apply_change(struct inode *inode, const struct attribute_change *change)
{
    struct attributes *attributes = &inode->attributes;
    inode_mark_changed(inode);
    struct linux_timespec now = attributes->changed;
    if (change->fields & CHANGE_MODE)
        attributes->mode = (attributes->mode & S_IFMT) | (change->mode & ALLPERMS);
    if (change->fields & CHANGE_USER)
        attributes->user = change->user;
    if (change->fields & CHANGE_GROUP)
        attributes->group = change->group;
    if (change->fields & CHANGE_SIZE) {
        attributes->size = change->size;
        attributes->modified = now;
    }
    if (change->fields & CHANGE_ACCESSED)
        attributes->accessed = change->accessed.nanoseconds == UTIME_NOW ? now : change->accessed;
    if (change->fields & CHANGE_MODIFIED)
        attributes->modified = change->modified.nanoseconds == UTIME_NOW ? now : change->modified;
    return 0;
}
