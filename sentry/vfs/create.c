#include "sentry/vfs/create.h"

#include "sentry/vfs/names.h"
#include "sentry/vfs/notify.h"
#include "sentry/vfs/walker.h"

int directory_check_changeable(const struct path *directory)
{
    struct inode *inode = path_inode(directory);
    TRY(path_check_writable(directory));
    return inode->removed ? -ENOENT : inode_permission(inode, MAY_WRITE | MAY_EXECUTE);
}

struct creation creation_make(const struct inode *directory, uint32_t mode, uint32_t umask)
{
    const struct credentials *credentials = credentials_current();
    uint32_t group = credentials->group.filesystem;
    if (directory->attributes.mode & S_ISGID) {
        group = directory->attributes.group;
        if (S_ISDIR(mode))
            mode |= S_ISGID;
        else if ((mode & S_IXGRP) && !credentials_in_group(credentials, group) &&
                 !caller_capable(CAP_FSETID))
            mode &= ~S_ISGID;
    }
    return (struct creation){.mode = mode & ~umask,
                             .user = credentials->user.filesystem,
                             .group = group,
                             .open_flags = NOT_OPENING};
}

static int check_creatable(const struct path *directory, const struct creation *creation)
{
    TRY(directory_check_changeable(directory));
    bool is_device = S_ISBLK(creation->mode) || (S_ISCHR(creation->mode) && creation->device != 0);
    if (is_device && !caller_capable(CAP_MKNOD))
        return -EPERM;
    if (path_inode(directory)->ops->create)
        return 0;
    return S_ISREG(creation->mode) ? -EACCES : -EPERM;
}

static int check_free(struct dentry *parent, struct bytes name)
{
    OWNED(dentry) child = NULL;
    TRY(dentry_lookup(parent, name, NOT_OPENING, &child));
    return child->inode ? -EEXIST : 0;
}

int directory_create(const struct path *directory, struct bytes name,
                     const struct creation *creation, struct dentry **created)
{
    struct dentry *parent = directory->dentry;
    OWNED(dentry) known = dentry_cached(parent, name);
    if (known && known->inode)
        return -EEXIST;
    /* A lookup is needed only to choose between errors. */
    int refusal = check_creatable(directory, creation);
    if (refusal < 0 || name.length > LINUX_NAME_MAX) {
        TRY(check_free(parent, name));
        return refusal;
    }

    OWNED(inode) inode = NULL;
    int result = parent->inode->ops->create(parent->inode, name, creation, &inode);
    if (result == -EEXIST)
        invalidate_name(parent->inode, name);
    TRY(result);
    notify_inode(parent->inode, name, IN_CREATE | (S_ISDIR(creation->mode) ? IN_ISDIR : 0), 0);
    *created = dentry_record(parent, name, inode);
    return *created ? 0 : -ENOMEM;
}

static int walk_to_new_name(struct walk *walk, const struct pathname *name, bool is_directory)
{
    TRY(walk_to_parent(walk, name));
    if (walk->kind != COMPONENT_NAME)
        return -EEXIST;
    TRY(walk_prepare_change(walk));
    if (!walk->wants_directory || is_directory)
        return 0;
    SCOPED_DIRECTORY_LOCK(path_inode(&walk->at));
    TRY(check_free(walk->at.dentry, walk->name));
    return -ENOENT;
}

static int create_at(const struct walk *walk, const struct creation *creation, struct path *created)
{
    SCOPED_DIRECTORY_LOCK(path_inode(&walk->at));
    OWNED(dentry) child = NULL;
    TRY(directory_create(&walk->at, walk->name, creation, &child));
    if (created)
        *created = path_take(&(struct path){walk->at.mount, child});
    return 0;
}

int name_create(const struct pathname *name, uint32_t mode, uint32_t device, struct path *created)
{
    SCOPED_WALK(walk);
    TRY(walk_to_new_name(&walk, name, S_ISDIR(mode)));
    struct creation creation = creation_make(path_inode(&walk.at), mode, name->context->umask);
    creation.device = S_ISCHR(mode) || S_ISBLK(mode) ? device : 0;
    return create_at(&walk, &creation, created);
}

int name_create_symlink(const struct pathname *name, const char *target)
{
    if (target[0] == '\0')
        return -ENOENT;
    SCOPED_WALK(walk);
    TRY(walk_to_new_name(&walk, name, false));
    struct creation creation = creation_make(path_inode(&walk.at), S_IFLNK | ACCESSPERMS, 0);
    creation.target = bytes_of_string(target);
    return create_at(&walk, &creation, NULL);
}

/* The rule of fs.protected_hardlinks: nobody pins a file that they could not rewrite. */
static bool may_link_to(struct inode *inode)
{
    uint32_t mode = inode->attributes.mode;
    if (inode_is_callers(inode))
        return true;
    return S_ISREG(mode) && !(mode & S_ISUID) && !((mode & S_ISGID) && (mode & S_IXGRP)) &&
           inode_permission(inode, MAY_READ | MAY_WRITE) == 0;
}

int name_link(const struct pathname *name, const struct path *existing)
{
    SCOPED_WALK(walk);
    TRY(walk_to_new_name(&walk, name, false));
    struct inode *directory = path_inode(&walk.at);
    struct inode *inode = path_inode(existing);
    SCOPED_DIRECTORY_LOCK(directory);
    TRY(check_free(walk.at.dentry, walk.name));
    TRY(path_check_writable(&walk.at));
    if (existing->mount != walk.at.mount)
        return -EXDEV;
    if (!may_link_to(inode))
        return -EPERM;
    TRY(directory_check_changeable(&walk.at));
    if (!directory->ops->link || inode_is_directory(inode))
        return -EPERM;
    /* After a restore, another filesystem may hold what is left of a deleted file. */
    if ((inode->attributes.links == 0 && !inode->linkable) ||
        inode->filesystem != directory->filesystem)
        return -ENOENT;

    TRY(directory->ops->link(directory, walk.name, inode));
    inode->linkable = false;
    OWNED(dentry) linked = dentry_record(walk.at.dentry, walk.name, inode);
    notify_inode(inode, (struct bytes){0}, IN_ATTRIB, 0);
    notify_inode(directory, walk.name, IN_CREATE, 0);
    return 0;
}
