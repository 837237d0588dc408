/* Holding an image to the files that the bundle's user could have come by. */
#include "sentry/vfs/inode_image.h"

bool image_may_access(const struct image *image, struct inode *inode, uint32_t access)
{
    if (!image->sole_user)
        return true;
    struct caller *caller = caller_current();
    struct credentials *own = caller->credentials;
    caller->credentials = image->sole_user;
    bool may = inode_is_callers(inode) || inode_permission(inode, access) == 0;
    caller->credentials = own;
    return may;
}

bool image_may_create(const struct image *image, const struct path *folder,
                      const struct creation *creation)
{
    const struct credentials *user = image->sole_user;
    const struct attributes *attributes = &path_inode(folder)->attributes;
    bool inherits_group = attributes->mode & S_ISGID && creation->group == attributes->group;
    return !user || (image_may_access(image, path_inode(folder), MAY_WRITE | MAY_EXECUTE) &&
                     creation->user == user->user.filesystem &&
                     (inherits_group || credentials_in_group(user, creation->group)));
}

/* The image itself says who owns what is in memory. */
static bool is_closed(const struct image *image, struct inode *inode, uint32_t access)
{
    const struct inode_kind *kind = inode->ops->kind;
    return kind && kind->is_left_on_host && !image_may_access(image, inode, access);
}

int path_refuse(struct image *image, const struct path *path)
{
    return path_fail(image, path, -EACCES, "the bundle's user has no right to it");
}

/* By its names, since loading an overlay replaces its nodes. */
static bool leads_to_first_directory(const struct image *image, const struct path *path)
{
    SCOPED_TEXT(way);
    SCOPED_TEXT(first);
    path_append_names(path, NULL, &way);
    path_append_names(image->first_directory, NULL, &first);
    text_printf(&way, "/");
    text_printf(&first, "/");
    return !way.failed && !first.failed && strncmp(first.data, way.data, way.length) == 0;
}

int path_check_way(struct image *image, const struct path *path)
{
    if (!image->sole_user)
        return 0;
    for (struct path at = *path; path_leave_mounts(&at, NULL); at.dentry = at.dentry->parent) {
        if (is_closed(image, at.dentry->parent->inode, MAY_EXECUTE))
            return leads_to_first_directory(image, &at) ? 0 : path_refuse(image, path);
    }
    return 0;
}

/* A program is open for reading, even if it may only be run. */
int path_check_opening(struct image *image, const struct path *path, uint32_t flags)
{
    struct inode *inode = path_inode(path);
    uint32_t mode = flags & O_ACCMODE;
    uint32_t access = (mode != O_WRONLY ? MAY_READ : 0) | (mode != O_RDONLY ? MAY_WRITE : 0);
    if (mode == O_RDONLY && inode_is_regular(inode) && !is_closed(image, inode, MAY_EXECUTE))
        return 0;
    return is_closed(image, inode, access) ? path_refuse(image, path) : 0;
}
