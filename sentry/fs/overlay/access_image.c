/*
 * An image chooses the owners, modes and names of its nodes. Where the bundle has a sole user, they
 * must show that user nothing of a lower file that the host's own would not.
 */
#include "sentry/fs/overlay/origin.h"
#include "sentry/vfs/inode_image.h"

/* As for a path of the host's, the way to the user's first directory counts as open. */
static bool leads_to_first_directory(const struct image *image, const struct dentry *lower)
{
    for (struct path at = *image->first_directory; path_leave_mounts(&at, NULL);
         at.dentry = at.dentry->parent) {
        struct inode *inode = path_inode(&at);
        if (filesystem_is_overlay(inode->filesystem) && origin_of(inode) &&
            origin_of(inode)->lower->inode == lower->inode)
            return true;
    }
    return false;
}

static bool is_way_open(const struct image *image, const struct dentry *lower)
{
    for (; lower->parent && !leads_to_first_directory(image, lower); lower = lower->parent) {
        if (!image_may_access(image, lower->parent->inode, MAY_EXECUTE))
            return false;
    }
    return true;
}

/* Whether a folder's only name is its origin's, so that what closes the way there does so here. */
static bool is_in_place(struct inode *folder)
{
    const struct dentry *lower = origin_of(folder)->lower;
    struct inode *at = folder->filesystem->root->inode;
    for (const struct dentry *reached = origin_of(at)->lower; reached != lower;) {
        const struct dentry *next = lower;
        while (next && next->parent != reached)
            next = next->parent;
        at = next ? tmpfs_entry(at, next->name) : NULL;
        if (!at || !origin_of(at) || origin_of(at)->lower->inode != next->inode)
            return false;
        reached = next;
    }
    return at == folder;
}

int origin_check_access(struct image *image, struct inode *inode, uint32_t access)
{
    struct dentry *lower = origin_of(inode)->lower;
    bool is_folder = inode_is_directory(inode);
    bool is_granted = image_may_access(image, lower->inode, access) ||
                      (!is_folder && image_may_access(image, lower->inode, MAY_READ));
    if (!image->sole_user ||
        (is_granted && (is_way_open(image, lower) || (is_folder && is_in_place(inode)))))
        return 0;
    return path_refuse(image, &(struct path){overlay_of(inode->filesystem)->lower, lower});
}

static int check_node(struct image *image, void *object)
{
    struct inode *inode = object;
    if (!reads_through(inode) || !(inode_is_regular(inode) || inode_is_directory(inode)))
        return 0;
    if (image_may_access(image, inode, MAY_READ))
        TRY(origin_check_access(image, inode, MAY_READ));
    return image_may_access(image, inode, MAY_EXECUTE)
               ? origin_check_access(image, inode, MAY_EXECUTE)
               : 0;
}

int origin_defer_check(struct image *image, struct inode *inode)
{
    return image->sole_user ? image_defer(image, check_node, inode) : 0;
}
