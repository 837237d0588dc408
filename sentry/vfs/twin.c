#include "sentry/vfs/twin.h"

#include "sentry/vfs/vfs.h"

/* The host reuses the numbers of deleted files, and a mount may not have heard of the deletion. */
static bool are_twins(const struct inode *first, const struct inode *second)
{
    return bytes_equal(BYTES_OF(first->twin.host), BYTES_OF(second->twin.host)) &&
           bytes_equal(BYTES_OF(first->attributes.born), BYTES_OF(second->attributes.born)) &&
           !((first->attributes.mode ^ second->attributes.mode) & S_IFMT);
}

struct inode *inode_original(struct inode *inode)
{
    struct twin *twin = &inode->twin;
    if (twin->original || !twin->host.device)
        return twin->original = twin->original ?: inode;
    struct table *originals = &inode->filesystem->vfs->originals;
    uint64_t hash = table_hash(0, BYTES_OF(twin->host));
    TABLE_FOR_EACH_MATCH (struct inode, other, originals, hash, twin.link) {
        if (are_twins(inode, other))
            return twin->original = inode_take(other);
    }
    table_insert(originals, &twin->link, hash);
    twin->is_listed = true;
    return twin->original = inode;
}

void twin_forget_host(struct inode *inode)
{
    if (inode->twin.is_listed)
        table_remove(&inode->filesystem->vfs->originals, &inode->twin.link);
    inode->twin.is_listed = false;
    inode->twin.host.device = 0;
}

void twin_release(struct inode *inode)
{
    twin_forget_host(inode);
    if (inode->twin.original && inode->twin.original != inode)
        inode_put(MOVE(inode->twin.original));
}
