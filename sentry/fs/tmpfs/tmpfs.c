#include <linux/magic.h>

#include "abi/linux/memfd.h"
#include "sentry/fs/tmpfs/image.h"

static int create_unnamed(struct inode *directory, const struct creation *creation,
                          struct inode **created)
{
    return node_create(directory->filesystem, creation, created);
}

static int64_t read_link(struct inode *inode, struct span to)
{
    return (int64_t)span_copy(to, bytes_of_string(node_of(inode)->target));
}

static int open_node(struct inode *inode, struct file *file)
{
    file->ops = inode_is_directory(inode) ? &tmpfs_directory_ops : &tmpfs_regular_ops;
    return 0;
}

static int refresh(struct inode *inode)
{
    struct node *node = node_of(inode);
    if (node->contents.host) {
        contents_recount(&node->contents);
        tmpfs_publish_size(node);
    }
    return 0;
}

static int change_node(struct inode *inode, const struct attribute_change *change)
{
    struct node *node = node_of(inode);
    if (change->fields & CHANGE_MODE && node->contents.seals & LINUX_SEAL_EXEC &&
        (change->mode ^ inode->attributes.mode) & EXECUTE_BITS)
        return -EPERM;
    if (change->fields & CHANGE_SIZE)
        TRY(tmpfs_resize(node, change->size));
    return inode_apply_change(inode, change);
}

static void release_node(struct inode *inode)
{
    struct node *node = node_of(inode);
    tmpfs_of(inode->filesystem)->node_count--;
    tmpfs_abandon_entries(inode);
    tmpfs_free_xattrs(node);
    contents_free(&node->contents);
    heap_free(node->target);
    heap_free(node);
}

const struct inode_ops tmpfs_node_ops = {
    .kind = &tmpfs_node_kind,
    .lookup = tmpfs_lookup,
    .create = tmpfs_create_entry,
    .create_unnamed = create_unnamed,
    .link = tmpfs_link,
    .remove = tmpfs_remove,
    .rename = tmpfs_rename,
    .read_link = read_link,
    .open = open_node,
    .refresh = refresh,
    .change = change_node,
    .get_xattr = tmpfs_get_xattr,
    .list_xattrs = tmpfs_list_xattrs,
    .set_xattr = tmpfs_set_xattr,
    .remove_xattr = tmpfs_remove_xattr,
    .release = release_node,
};

int tmpfs_sync(struct file *file, bool data_only)
{
    (void)file, (void)data_only;
    return 0;
}

int tmpfs_count_node(struct tmpfs *tmpfs)
{
    if (tmpfs->node_count >= tmpfs->node_limit)
        return -ENOSPC;
    tmpfs->node_count++;
    return 0;
}

int node_create(struct filesystem *filesystem, const struct creation *creation,
                struct inode **created)
{
    AUTO_FREE struct node *node = NEW(struct node);
    AUTO_FREE char *target = S_ISLNK(creation->mode) ? heap_string(creation->target) : NULL;
    if (!node || (S_ISLNK(creation->mode) && !target))
        return -ENOSPC;
    TRY(tmpfs_count_node(tmpfs_of(filesystem)));
    struct inode *inode = &node->inode;
    inode_init(inode, filesystem, &tmpfs_node_ops, creation->mode,
               filesystem_next_number(filesystem));
    inode->attributes.links = 0;
    inode->attributes.user = creation->user;
    inode->attributes.group = creation->group;
    inode->attributes.device = creation->device;
    inode->attributes.size = target ? (int64_t)creation->target.length : 0;
    if (inode_is_directory(inode))
        tmpfs_init_directory(inode);
    node->target = MOVE(target);
    node->contents.quota = &tmpfs_of(filesystem)->quota;
    node->contents.seals = F_SEAL_SEAL;
    *created = &MOVE(node)->inode;
    return 0;
}

int tmpfs_usage(struct filesystem *filesystem, struct filesystem_usage *usage)
{
    const struct tmpfs *tmpfs = tmpfs_of(filesystem);
    if (tmpfs->quota.limit != UINT64_MAX) {
        usage->blocks = tmpfs->quota.limit;
        usage->free_blocks = usage->blocks - MIN(usage->blocks, tmpfs->quota.used);
        usage->available_blocks = usage->free_blocks;
    }
    if (tmpfs->node_limit != UINT64_MAX) {
        usage->inodes = tmpfs->node_limit;
        usage->free_inodes = tmpfs->node_limit - tmpfs->node_count;
    }
    return 0;
}

static bool has_state(struct filesystem *filesystem)
{
    const struct attributes *root = &filesystem->root->inode->attributes;
    return filesystem->last_number > root->number ||
           !bytes_equal(BYTES_OF(root->changed), BYTES_OF(root->born));
}

static const struct filesystem_ops tmpfs_ops = {
    .name = "tmpfs",
    .magic = TMPFS_MAGIC,
    .usage = tmpfs_usage,
    .has_state = has_state,
    .visit = tmpfs_visit,
};

void tmpfs_init(struct tmpfs *tmpfs, struct vfs *vfs, const struct filesystem_ops *ops,
                const struct tmpfs_options *options)
{
    filesystem_init(&tmpfs->filesystem, vfs, ops);
    tmpfs->quota.vfs = vfs;
    tmpfs->quota.budget = budget_current();
    tmpfs->quota.limit = options->size ? (options->size - 1) / PAGE_BYTES + 1 : UINT64_MAX;
    tmpfs->node_limit = options->inodes ? options->inodes : UINT64_MAX;
}

int tmpfs_create(struct vfs *vfs, const struct tmpfs_options *options,
                 struct filesystem **filesystem)
{
    struct tmpfs *tmpfs = NEW(struct tmpfs);
    if (!tmpfs)
        return -ENOMEM;
    tmpfs_init(tmpfs, vfs, &tmpfs_ops, options);
    OWNED(filesystem) made = &tmpfs->filesystem;

    struct creation creation = {.mode = S_IFDIR | (options->mode & ALLPERMS),
                                .user = options->user,
                                .group = options->group};
    OWNED(inode) root = NULL;
    TRY(node_create(made, &creation, &root));
    root->attributes.links = 2;
    TRY(filesystem_set_root(made, root));
    *filesystem = MOVE(made);
    return 0;
}

int tmpfs_ensure_memory_mount(struct vfs *vfs)
{
    if (vfs->memory)
        return 0;
    OWNED(filesystem) filesystem = NULL;
    TRY(tmpfs_create(vfs, &(struct tmpfs_options){0}, &filesystem));
    vfs->memory = mount_create(filesystem, "tmpfs", 0);
    return vfs->memory ? 0 : -ENOMEM;
}

int tmpfs_create_inode(struct vfs *vfs, const struct creation *creation, struct inode **inode)
{
    TRY(tmpfs_ensure_memory_mount(vfs));
    if (node_create(vfs->memory->filesystem, creation, inode) < 0)
        return -ENOMEM;
    node_of(*inode)->contents.payer = budget_current();
    return 0;
}

static int create_unlinked(struct vfs *vfs, const char *name, int64_t size, uint32_t seals,
                           struct file **file)
{
    struct creation creation = {
        .mode = S_IFREG | (seals & LINUX_SEAL_EXEC ? DEFFILEMODE : ACCESSPERMS),
        .user = credentials_current()->user.filesystem,
        .group = credentials_current()->group.filesystem,
    };
    OWNED(inode) inode = NULL;
    TRY(tmpfs_create_inode(vfs, &creation, &inode));
    TRY(tmpfs_resize(node_of(inode), size));
    node_of(inode)->contents.seals = seals;
    return file_open_unlinked(vfs->memory, inode, bytes_of_string(name), O_RDWR, file);
}

int tmpfs_create_file(struct vfs *vfs, const char *name, uint64_t size, struct file **file)
{
    return size > INT64_MAX ? -EINVAL
                            : create_unlinked(vfs, name, (int64_t)size, F_SEAL_SEAL, file);
}

int tmpfs_create_memfd(struct vfs *vfs, const char *name, uint32_t seals, struct file **file)
{
    return create_unlinked(vfs, name, 0, seals, file);
}
