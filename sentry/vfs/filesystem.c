#include "sentry/vfs/filesystem.h"

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/vfs.h"

enum { DEFAULT_UNUSED_LIMIT = 32768 };

void filesystem_init(struct filesystem *filesystem, struct vfs *vfs,
                     const struct filesystem_ops *ops)
{
    filesystem->ops = ops;
    filesystem->vfs = vfs;
    filesystem->device = device_make(0, ++vfs->last_device);
    filesystem->unused_limit = DEFAULT_UNUSED_LIMIT;
    filesystem->users = REFCOUNT_ONE;
    filesystem->references = REFCOUNT_ONE;
    filesystem->generation = 1;
}

int filesystem_set_root(struct filesystem *filesystem, struct inode *root)
{
    CHECK(!filesystem->root && root->filesystem == filesystem);
    filesystem->root = dentry_create(NULL, (struct bytes){0}, root);
    return filesystem->root ? 0 : -ENOMEM;
}

struct filesystem *filesystem_take(struct filesystem *filesystem)
{
    refcount_take(&filesystem->users);
    return filesystem;
}

static void drop_reference(struct filesystem *filesystem)
{
    if (!refcount_drop(&filesystem->references))
        return;
    if (filesystem->ops->release)
        filesystem->ops->release(filesystem);
    else
        heap_free(filesystem);
}

void filesystem_put(struct filesystem *filesystem)
{
    if (!refcount_drop(&filesystem->users))
        return;
    filesystem_shrink(filesystem, SIZE_MAX);
    if (filesystem->root)
        dentry_put(MOVE(filesystem->root));
    drop_reference(filesystem);
}

void inode_init(struct inode *inode, struct filesystem *filesystem, const struct inode_ops *ops,
                uint32_t mode, uint64_t number)
{
    refcount_take(&filesystem->references);
    inode->references = REFCOUNT_ONE;
    inode->filesystem = filesystem;
    inode->ops = ops;
    inode->attributes = (struct attributes){.mode = mode, .links = 1, .number = number};
    inode_mark_modified(inode);
    inode->attributes.accessed = inode->attributes.born = inode->attributes.modified;
}

struct inode *inode_take(struct inode *inode)
{
    refcount_take(&inode->references);
    return inode;
}

void inode_put(struct inode *inode)
{
    if (!refcount_drop(&inode->references))
        return;
    struct filesystem *filesystem = inode->filesystem;
    if (inode->ops->release)
        inode->ops->release(inode);
    else
        heap_free(inode);
    drop_reference(filesystem);
}
