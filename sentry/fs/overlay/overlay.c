/* The filesystem, and the nodes that stand for lower files. */
#include <linux/magic.h>

#include "sentry/fs/overlay/origin.h"
#include "sentry/vfs/open.h"

/* Above the numbers of a host's inodes, and still exact as a double. */
#define FIRST_OWN_NUMBER (UINT64_C(1) << 47)

int lower_lookup(struct dentry *directory, struct bytes name, uint32_t open_flags,
                 struct dentry **found)
{
    OWNED(dentry) held = dentry_take(directory);
    OWNED(dentry) child = dentry_cached(held, name);
    if (!child) {
        SCOPED_DIRECTORY_LOCK(held->inode);
        TRY(dentry_lookup(held, name, open_flags, &child));
    }
    if (!child->inode)
        return -ENOENT;
    *found = MOVE(child);
    return 0;
}

int lower_open(struct overlay *overlay, struct dentry *lower, struct file **file)
{
    return file_open_unchecked(&(struct path){overlay->lower, lower}, O_RDONLY, file);
}

static void mirror_attributes(struct origin *origin)
{
    struct inode *inode = &origin->node->inode;
    const struct attributes *lower = &origin->lower->inode->attributes;
    if (!origin->kept) {
        inode->attributes = *lower;
    } else if (inode_is_regular(inode) && !origin->has_contents) {
        inode->attributes.size = lower->size;
        inode->attributes.blocks = lower->blocks;
    }
}

static uint64_t identity_hash(const struct inode *lower)
{
    return table_hash((uintptr_t)lower, (struct bytes){0});
}

static struct origin *find_origin(struct overlay *overlay, const struct inode *lower)
{
    TABLE_FOR_EACH_MATCH (struct origin, origin, &overlay->origins, identity_hash(lower),
                          identity_link) {
        if (origin->lower->inode == lower)
            return origin;
    }
    return NULL;
}

void origin_forget_identity(struct origin *origin)
{
    if (origin->has_identity)
        table_remove(&overlay_of(origin->node->inode.filesystem)->origins, &origin->identity_link);
    origin->has_identity = false;
}

static struct origin *create_origin(struct overlay *overlay, struct dentry *lower)
{
    AUTO_FREE struct origin *origin = NEW(struct origin);
    struct inode *inode = NULL;
    struct creation creation = {.mode = lower->inode->attributes.mode};
    if (!origin || node_create(&overlay->tmpfs.filesystem, &creation, &inode) < 0)
        return NULL;
    inode->ops = &overlay_node_ops;
    inode->given_capabilities = true; /* a write must take away any that the lower file has */
    origin->node = node_of(inode);
    origin->node->origin = origin;
    origin->lower = dentry_take(lower);
    origin->version = directory_version(lower->inode);
    origin->has_identity = true;
    table_insert(&overlay->origins, &origin->identity_link, identity_hash(lower->inode));
    return MOVE(origin);
}

int origin_obtain(struct overlay *overlay, struct dentry *lower, struct inode **inode)
{
    struct origin *origin = find_origin(overlay, lower->inode);
    if (origin) {
        inode_take(&origin->node->inode);
        OWNED(dentry) former = origin->lower;
        origin->lower = dentry_take(lower);
    } else if (!(origin = create_origin(overlay, lower))) {
        return -ENOMEM;
    }
    mirror_attributes(origin);
    *inode = &origin->node->inode;
    return 0;
}

int origin_create_kept(struct overlay *overlay, struct dentry *lower, bool has_other_names,
                       struct inode **inode)
{
    struct origin *former = find_origin(overlay, lower->inode);
    struct origin *origin = create_origin(overlay, lower);
    if (!origin)
        return -ENOMEM;
    mirror_attributes(origin);
    origin->kept = true;
    *inode = &origin->node->inode;
    if (!has_other_names || inode_is_directory(*inode)) {
        origin_forget_identity(origin);
        return 0;
    }
    if (former)
        origin_forget_identity(former);
    inode_take(*inode);
    list_append(&overlay->linked, &origin->linked_link);
    return 0;
}

static int create_unnamed(struct inode *directory, const struct creation *creation,
                          struct inode **created)
{
    return tmpfs_node_ops.create_unnamed(directory, creation, created);
}

static int64_t read_link(struct inode *inode, struct span to)
{
    struct inode *lower = origin_of(inode)->lower->inode;
    return lower->ops->read_link(lower, to);
}

/* Without root the Gofer may not read every file, as a lock's; but an empty one needs no reading.
 */
static int open_for_reading(struct inode *inode, const struct file *file, struct file **lower)
{
    int result = lower_open(overlay_of(inode->filesystem), origin_of(inode)->lower, lower);
    bool is_empty = inode->attributes.size == 0 || (file->flags & O_TRUNC);
    return result == -EACCES && file->writable && is_empty ? copy_contents_up(inode, 0) : result;
}

static int open_node(struct inode *inode, struct file *file)
{
    if (!reads_through(inode))
        return tmpfs_node_ops.open(inode, file);
    struct file *lower = NULL;
    if (inode_is_regular(inode) && file->readable)
        TRY(open_for_reading(inode, file, &lower));
    file->ops = inode_is_regular(inode) ? &overlay_regular_ops : &overlay_directory_ops;
    file->data = lower;
    return 0;
}

static int refresh(struct inode *inode)
{
    struct origin *origin = origin_of(inode);
    if (!reads_through(inode))
        return tmpfs_node_ops.refresh(inode);
    if (!origin->kept || inode_is_regular(inode))
        TRY(inode_refresh(origin->lower->inode));
    mirror_attributes(origin);
    return 0;
}

static int change_node(struct inode *inode, const struct attribute_change *change)
{
    TRY(change->fields & CHANGE_SIZE ? copy_contents_up(inode, change->size) : keep_node(inode));
    if (origin_of(inode) && (change->fields & (CHANGE_MODE | CHANGE_USER | CHANGE_GROUP)))
        origin_of(inode)->altered = true;
    return tmpfs_node_ops.change(inode, change);
}

/* The lower inode, until the node has extended attributes of its own. */
static struct inode *xattr_source(struct inode *inode)
{
    struct origin *origin = origin_of(inode);
    return origin && !origin->has_xattrs ? origin->lower->inode : NULL;
}

static int64_t get_xattr(struct inode *inode, const char *name, struct span to)
{
    struct inode *lower = xattr_source(inode);
    int64_t length =
        lower ? lower->ops->get_xattr(lower, name, to) : tmpfs_get_xattr(inode, name, to);
    return length == -EOPNOTSUPP ? -ENODATA : length;
}

static int64_t list_xattrs(struct inode *inode, struct span to)
{
    struct inode *lower = xattr_source(inode);
    int64_t length = lower ? lower->ops->list_xattrs(lower, to) : tmpfs_list_xattrs(inode, to);
    return length == -EOPNOTSUPP ? 0 : length;
}

static int set_xattr(struct inode *inode, const char *name, struct bytes value, int flags)
{
    TRY(copy_xattrs_up(inode));
    return tmpfs_set_xattr(inode, name, value, flags);
}

static int remove_xattr(struct inode *inode, const char *name)
{
    TRY(copy_xattrs_up(inode));
    return tmpfs_remove_xattr(inode, name);
}

static void release_node(struct inode *inode)
{
    struct overlay *overlay = overlay_of(inode->filesystem);
    AUTO_FREE struct origin *origin = origin_of(inode);
    if (origin) {
        origin_forget_identity(origin);
        free_whiteouts(origin);
        dentry_put(origin->lower);
    }
    /* Once it is unmounted, no lookup will come for the other names of these. */
    while (!inode->filesystem->root && inode_is_directory(inode) &&
           !list_is_empty(&overlay->linked))
        inode_put(&LIST_POP(&overlay->linked, struct origin, linked_link)->node->inode);
    tmpfs_node_ops.release(inode);
}

/* For every folder and every node with an origin. The rest are plain tmpfs nodes. */
const struct inode_ops overlay_node_ops = {
    .kind = &overlay_node_kind,
    .lookup = overlay_lookup,
    .create = overlay_create_entry,
    .create_unnamed = create_unnamed,
    .link = overlay_link,
    .remove = overlay_remove,
    .rename = overlay_rename,
    .read_link = read_link,
    .open = open_node,
    .refresh = refresh,
    .change = change_node,
    .get_xattr = get_xattr,
    .list_xattrs = list_xattrs,
    .set_xattr = set_xattr,
    .remove_xattr = remove_xattr,
    .release = release_node,
};

static void synchronize(struct filesystem *filesystem)
{
    struct filesystem *lower = overlay_of(filesystem)->lower->filesystem;
    if (lower->ops->synchronize)
        lower->ops->synchronize(lower);
}

/* A name that shows through holds for as long as the lower one does. */
static bool trusts(struct inode *directory, struct inode *inode)
{
    struct origin *parent = origin_of(directory);
    struct origin *child = inode ? origin_of(inode) : NULL;
    if (!parent || (inode && (!child || child->kept)))
        return true;
    struct inode *lower = parent->lower->inode;
    if (parent->version != directory_version(lower)) {
        parent->version = directory_version(lower);
        invalidate_directory(directory);
        return false;
    }
    const struct filesystem_ops *ops = lower->filesystem->ops;
    if (ops->trusts && !ops->trusts(lower, child ? child->lower->inode : NULL))
        return false;
    if (child && inode_is_directory(inode))
        mirror_attributes(child); /* a walk is about to test its mode */
    return true;
}

static bool has_state(struct filesystem *filesystem)
{
    return origin_of(filesystem->root->inode)->kept;
}

static void release_overlay(struct filesystem *filesystem)
{
    AUTO_FREE struct overlay *overlay = overlay_of(filesystem);
    OWNED(mount) lower = overlay->lower;
    text_free(&overlay->baseline);
}

static const struct filesystem_ops overlay_ops = {
    .name = "overlay",
    .magic = OVERLAYFS_SUPER_MAGIC,
    .synchronize = synchronize,
    .trusts = trusts,
    .usage = tmpfs_usage,
    .has_state = has_state,
    .visit = overlay_visit,
    .release = release_overlay,
};

bool filesystem_is_overlay(const struct filesystem *filesystem)
{
    return filesystem->ops == &overlay_ops;
}

int overlay_create(struct filesystem *lower, uint64_t size, struct filesystem **filesystem)
{
    if (!inode_is_directory(lower->root->inode))
        return -ENOTDIR;
    struct overlay *overlay = NEW(struct overlay);
    if (!overlay)
        return -ENOMEM;
    tmpfs_init(&overlay->tmpfs, lower->vfs, &overlay_ops, &(struct tmpfs_options){.size = size});
    OWNED(filesystem) made = &overlay->tmpfs.filesystem;
    made->last_number = FIRST_OWN_NUMBER;
    made->unused_limit = lower->unused_limit / 2;
    overlay->lower = mount_create(lower, lower->ops->name, MOUNT_READ_ONLY);
    if (!overlay->lower)
        return -ENOMEM;
    OWNED(inode) root = NULL;
    TRY(origin_obtain(overlay, lower->root, &root));
    origin_forget_identity(origin_of(root));
    TRY(filesystem_set_root(made, root));
    *filesystem = MOVE(made);
    return 0;
}
