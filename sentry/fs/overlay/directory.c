/* Names. Each change keeps the nodes that it involves, and is then an ordinary one of tmpfs. */
#include <linux/fs.h>

#include "sentry/fs/overlay/origin.h"

int overlay_lookup(struct inode *directory, struct bytes name, uint32_t open_flags,
                   struct inode **found)
{
    struct origin *origin = origin_of(directory);
    if (!origin || tmpfs_entry(directory, name) || has_whiteout(directory, name))
        return tmpfs_lookup(directory, name, open_flags, found);
    OWNED(dentry) lower = NULL;
    int result = lower_lookup(origin->lower, name, open_flags, &lower);
    if (has_whiteout(directory, name)) /* a write has kept it meanwhile */
        return tmpfs_lookup(directory, name, open_flags, found);
    TRY(result);
    return origin_obtain(overlay_of(directory->filesystem), lower, found);
}

static int prepare_new_name(struct inode *directory, struct bytes name)
{
    OWNED(inode) existing = NULL;
    int result = overlay_lookup(directory, name, NOT_OPENING, &existing);
    if (result != -ENOENT)
        return result < 0 ? result : -EEXIST;
    return keep_node(directory);
}

/* tmpfs counts only a folder's own entries, and some hosts give every folder one link. */
static int mend_counts(struct inode *directory, int result)
{
    struct origin *origin = origin_of(directory);
    if (origin) {
        const struct attributes *lower = &origin->lower->inode->attributes;
        directory->attributes.size = lower->size;
        directory->attributes.links = lower->links < 2 ? 1 : MAX(directory->attributes.links, 2U);
    }
    return result;
}

int overlay_create_entry(struct inode *directory, struct bytes name,
                         const struct creation *creation, struct inode **created)
{
    TRY(prepare_new_name(directory, name));
    TRY(tmpfs_create_entry(directory, name, creation, created));
    if (S_ISDIR(creation->mode))
        (*created)->ops = &overlay_node_ops;
    return mend_counts(directory, 0);
}

int overlay_link(struct inode *directory, struct bytes name, struct inode *inode)
{
    TRY(prepare_new_name(directory, name));
    TRY(keep_node(inode));
    return mend_counts(directory, tmpfs_link(directory, name, inode));
}

static int check_empty(struct inode *victim)
{
    if (!inode_is_directory(victim) || !origin_of(victim))
        return 0;
    SCOPED_TEXT(entries);
    TRY(list_merged(victim, &entries));
    return entries.length ? -ENOTEMPTY : 0;
}

static int keep_entry(struct inode *directory, struct bytes name, struct inode *inode)
{
    TRY(keep_node(directory));
    TRY(keep_node(inode));
    return keep_name(directory, name, inode);
}

int overlay_remove(struct inode *directory, struct bytes name, struct inode *victim)
{
    TRY(check_empty(victim));
    TRY(keep_entry(directory, name, victim));
    TRY(tmpfs_remove(directory, name, victim));
    release_if_unlinked(victim);
    return mend_counts(directory, 0);
}

int overlay_rename(const struct renaming *renaming)
{
    struct inode *replaced = renaming->replaced;
    if (replaced && !(renaming->flags & RENAME_EXCHANGE))
        TRY(check_empty(replaced));
    TRY(keep_entry(renaming->old_directory, renaming->old_name, renaming->moved));
    TRY(replaced ? keep_entry(renaming->new_directory, renaming->new_name, replaced)
                 : keep_node(renaming->new_directory));
    TRY(tmpfs_rename(renaming));
    if (replaced)
        release_if_unlinked(replaced);
    return mend_counts(renaming->old_directory, mend_counts(renaming->new_directory, 0));
}
