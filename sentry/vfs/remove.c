/* unlink, rmdir and rename. */
#include <linux/fs.h>

#include "sentry/vfs/create.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/vfs.h"
#include "sentry/vfs/walker.h"

static uint32_t directory_bit(const struct inode *inode)
{
    return inode_is_directory(inode) ? IN_ISDIR : 0;
}

static int check_removable(const struct path *directory, const struct dentry *victim,
                           bool as_directory)
{
    const struct attributes *parent = &path_inode(directory)->attributes;
    TRY(directory_check_changeable(directory));
    if ((parent->mode & S_ISVTX) && parent->user != credentials_current()->user.filesystem &&
        !inode_is_callers(victim->inode))
        return -EPERM;
    if (as_directory != inode_is_directory(victim->inode))
        return as_directory ? -ENOTDIR : -EISDIR;
    return 0;
}

static bool is_mount_point(const struct dentry *dentry)
{
    return !list_is_empty(&dentry->mounts);
}

/* Nothing may be made in a directory while it is being removed. Gives NULL for other types. */
static struct mutex *lock_if_directory(struct inode *inode)
{
    return inode && inode_is_directory(inode) ? mutex_lock(&inode->lock) : NULL;
}

static void note_lost_name(struct inode *inode)
{
    if (inode_is_directory(inode))
        inode->removed = true;
    else
        notify_inode(inode, (struct bytes){0}, IN_ATTRIB, 0);
}

static int remove_entry(const struct walk *walk, bool as_directory)
{
    struct inode *directory = path_inode(&walk->at);
    SCOPED_DIRECTORY_LOCK(directory);
    OWNED(dentry) victim = NULL;
    TRY(dentry_lookup(walk->at.dentry, walk->name, NOT_OPENING, &victim));
    if (!victim->inode)
        return -ENOENT;
    if (walk->wants_directory && !as_directory)
        return inode_is_directory(victim->inode) ? -EISDIR : -ENOTDIR;
    TRY(check_removable(&walk->at, victim, as_directory));
    if (!directory->ops->remove)
        return -EPERM;
    if (is_mount_point(victim) || victim->inode == directory)
        return -EBUSY;

    OWNED(mutex) locked = lock_if_directory(victim->inode);
    TRY(directory->ops->remove(directory, walk->name, victim->inode));
    note_lost_name(victim->inode);
    OWNED(dentry) miss = dentry_record(walk->at.dentry, walk->name, NULL);
    return 0;
}

static int remove_name(struct walk *walk, bool as_directory)
{
    TRY(path_check_writable(&walk->at));
    TRY(walk_prepare_change(walk));
    TRY(remove_entry(walk, as_directory));
    notify_inode(path_inode(&walk->at), walk->name, IN_DELETE | (as_directory ? IN_ISDIR : 0), 0);
    return 0;
}

int name_unlink(const struct pathname *name)
{
    SCOPED_WALK(walk);
    TRY(walk_to_parent(&walk, name));
    return walk.kind == COMPONENT_NAME ? remove_name(&walk, false) : -EISDIR;
}

int name_remove_directory(const struct pathname *name)
{
    SCOPED_WALK(walk);
    TRY(walk_to_parent(&walk, name));
    switch (walk.kind) {
    case COMPONENT_NONE:
        return -EBUSY;
    case COMPONENT_DOT:
        return -EINVAL;
    case COMPONENT_DOT_DOT:
        return -ENOTEMPTY;
    default:
        return remove_name(&walk, true);
    }
}

/* One of the two names of a rename. */
struct rename_side {
    struct walk walk;
    struct dentry *entry;
};

static void side_end(struct rename_side *side)
{
    if (side->entry)
        dentry_put(side->entry);
    walk_end(&side->walk);
}

#define SCOPED_SIDE(name) __attribute__((cleanup(side_end))) struct rename_side name = {0}

static int check_rename_shape(const struct rename_side *from, const struct rename_side *to,
                              uint32_t flags)
{
    bool exchange = flags & RENAME_EXCHANGE;
    const struct inode *replaced = to->entry->inode;
    if (!from->entry->inode || (exchange && !replaced))
        return -ENOENT;
    if ((flags & RENAME_NOREPLACE) && replaced)
        return -EEXIST;
    if (from->walk.wants_directory && !inode_is_directory(from->entry->inode))
        return -ENOTDIR;
    if (to->walk.wants_directory && !inode_is_directory(exchange ? replaced : from->entry->inode))
        return -ENOTDIR;
    if (dentry_is_within(to->walk.at.dentry, from->entry))
        return -EINVAL;
    if (dentry_is_within(from->walk.at.dentry, to->entry))
        return exchange ? -EINVAL : -ENOTEMPTY;
    return 0;
}

/* A directory that changes its parent has its ".." rewritten. */
static int check_may_change_parent(struct inode *inode)
{
    return inode_is_directory(inode) ? inode_permission(inode, MAY_WRITE) : 0;
}

static int check_rename_rights(const struct rename_side *from, const struct rename_side *to,
                               const struct renaming *renaming)
{
    bool exchange = renaming->flags & RENAME_EXCHANGE;
    TRY(check_removable(&from->walk.at, from->entry, inode_is_directory(renaming->moved)));
    if (renaming->replaced)
        TRY(check_removable(&to->walk.at, to->entry,
                            inode_is_directory(exchange ? renaming->replaced : renaming->moved)));
    else
        TRY(directory_check_changeable(&to->walk.at));
    if (!renaming->old_directory->ops->rename)
        return -EPERM;
    if (renaming->old_directory != renaming->new_directory) {
        TRY(check_may_change_parent(renaming->moved));
        if (exchange)
            TRY(check_may_change_parent(renaming->replaced));
    }
    bool replaces_parent = renaming->replaced == renaming->old_directory ||
                           renaming->replaced == renaming->new_directory;
    return is_mount_point(from->entry) || is_mount_point(to->entry) || replaces_parent ? -EBUSY : 0;
}

static void notify_move(struct inode *inode, const struct walk *from, const struct walk *to)
{
    uint32_t cookie = ++inode->filesystem->vfs->last_cookie;
    notify_inode(path_inode(&from->at), from->name, IN_MOVED_FROM | directory_bit(inode), cookie);
    notify_inode(path_inode(&to->at), to->name, IN_MOVED_TO | directory_bit(inode), cookie);
    notify_inode(inode, (struct bytes){0}, IN_MOVE_SELF, 0);
}

/* Both directories are locked. */
static int rename_entry(struct rename_side *from, struct rename_side *to, uint32_t flags)
{
    TRY(dentry_lookup(from->walk.at.dentry, from->walk.name, NOT_OPENING, &from->entry));
    if (!from->entry->inode)
        return -ENOENT;
    TRY(dentry_lookup(to->walk.at.dentry, to->walk.name, NOT_OPENING, &to->entry));
    TRY(check_rename_shape(from, to, flags));
    struct renaming renaming = {.old_directory = path_inode(&from->walk.at),
                                .new_directory = path_inode(&to->walk.at),
                                .old_name = from->walk.name,
                                .new_name = to->walk.name,
                                .moved = from->entry->inode,
                                .replaced = to->entry->inode,
                                .flags = flags};
    if (renaming.moved == renaming.replaced)
        return 0;
    TRY(check_rename_rights(from, to, &renaming));

    bool exchange = flags & RENAME_EXCHANGE;
    OWNED(mutex) locked = lock_if_directory(exchange ? NULL : renaming.replaced);
    TRY(renaming.old_directory->ops->rename(&renaming));
    dentry_record_rename(from->entry, to->entry, exchange);
    notify_move(renaming.moved, &from->walk, &to->walk);
    if (exchange)
        notify_move(renaming.replaced, &to->walk, &from->walk);
    else if (renaming.replaced)
        note_lost_name(renaming.replaced);
    return 0;
}

static int lock_and_rename(struct rename_side *from, struct rename_side *to, uint32_t flags)
{
    struct dentry *source = from->walk.at.dentry;
    struct dentry *target = to->walk.at.dentry;
    if (source->inode == target->inode) {
        SCOPED_DIRECTORY_LOCK(source->inode);
        return rename_entry(from, to, flags);
    }
    SCOPED_LOCK(&source->filesystem->rename_lock);
    bool target_is_above = dentry_is_within(source, target);
    SCOPED_DIRECTORY_LOCK((target_is_above ? target : source)->inode);
    SCOPED_DIRECTORY_LOCK((target_is_above ? source : target)->inode);
    return rename_entry(from, to, flags);
}

int name_rename(const struct pathname *from, const struct pathname *to, uint32_t flags)
{
    if (flags != 0 && flags != RENAME_NOREPLACE && flags != RENAME_EXCHANGE)
        return -EINVAL;
    SCOPED_SIDE(source);
    SCOPED_SIDE(target);
    TRY(walk_to_parent(&source.walk, from));
    TRY(walk_to_parent(&target.walk, to));
    if (source.walk.at.mount != target.walk.at.mount)
        return -EXDEV;
    if (source.walk.kind != COMPONENT_NAME)
        return -EBUSY;
    if (target.walk.kind != COMPONENT_NAME)
        return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    TRY(path_check_writable(&source.walk.at));
    TRY(walk_prepare_change(&source.walk));
    TRY(walk_prepare_change(&target.walk));
    return lock_and_rename(&source, &target, flags);
}
