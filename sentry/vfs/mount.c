#include "sentry/vfs/mount.h"

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/vfs.h"

enum { DEFAULT_UMASK = 022 };

static struct mount *create_at(struct filesystem *filesystem, struct dentry *root,
                               const char *source, uint32_t flags)
{
    AUTO_FREE char *copy = heap_string(bytes_of_string(source ? source : "none"));
    struct mount *mount = copy ? NEW(struct mount) : NULL;
    if (!mount)
        return NULL;
    mount->references = REFCOUNT_ONE;
    mount->filesystem = filesystem_take(filesystem);
    mount->root = root ? dentry_take(root) : NULL;
    mount->flags = flags;
    mount->id = ++filesystem->vfs->last_mount_id;
    mount->source = MOVE(copy);
    return mount;
}

struct mount *mount_create(struct filesystem *filesystem, const char *source, uint32_t flags)
{
    return create_at(filesystem, filesystem->root, source, flags);
}

struct mount *mount_take(struct mount *mount)
{
    refcount_take(&mount->references);
    return mount;
}

void mount_put(struct mount *mount)
{
    if (!refcount_drop(&mount->references))
        return;
    if (mount->root)
        dentry_put(mount->root);
    filesystem_put(mount->filesystem);
    heap_free(mount->source);
    heap_free(mount);
}

static struct mount *mount_covering(const struct path *path)
{
    LIST_FOR_EACH (struct mount, mount, &path->dentry->mounts, point_link) {
        if (mount->point.mount == path->mount)
            return mount;
    }
    return NULL;
}

bool path_enter_mounts(struct path *path)
{
    bool entered = false;
    for (struct mount *mount = mount_covering(path); mount; mount = mount_covering(path)) {
        path_replace(path, &(struct path){mount, mount->root});
        entered = true;
    }
    return entered;
}

/* Where a lookup gives a new inode each time, the way to a mount must not be looked up again. */
static void pin(struct dentry *dentry)
{
    dentry->pinned = true;
    while (dentry->filesystem->ops->uncached && dentry->parent) {
        dentry = dentry->parent;
        dentry->pinned = true;
    }
}

/* The tree takes over the reference to `mount`, which is NULL if memory ran out. */
static int attach(struct mount_tree *tree, const struct path *point, struct mount *mount)
{
    OWNED(mount) added = mount;
    if (!added)
        return -ENOMEM;
    CHECK(added->root);
    if (inode_is_directory(added->root->inode) != inode_is_directory(path_inode(point)))
        return -ENOTDIR;
    added->point = path_take(point);
    path_enter_mounts(&added->point);
    pin(added->point.dentry);
    list_append(&added->point.dentry->mounts, &added->point_link);
    list_append(&tree->mounts, &MOVE(added)->tree_link);
    return 0;
}

int mount_attach(struct fs_context *context, const struct path *point,
                 struct filesystem *filesystem, const char *source, uint32_t flags)
{
    return attach(context->tree, point, mount_create(filesystem, source, flags));
}

struct mount_copy {
    const struct mount *original;
    struct mount *copy;
};

/* The copy of the mount that `mount` sits on, if that copy shows the place. */
static struct mount *copied_parent(const struct mount_copy *copies, size_t count,
                                   const struct mount *mount)
{
    for (size_t index = 0; index < count; index++) {
        if (copies[index].original == mount->point.mount &&
            dentry_is_within(mount->point.dentry, copies[index].copy->root))
            return copies[index].copy;
    }
    return NULL;
}

int mount_bind(struct fs_context *context, const struct path *point, const struct path *source,
               uint32_t flags)
{
    struct mount_tree *tree = context->tree;
    size_t existing = tree->mounts.length;
    AUTO_FREE struct mount_copy *copies = NEW_ARRAY(struct mount_copy, existing + 1);
    if (!copies)
        return -ENOMEM;
    const struct mount *mount = source->mount;
    struct mount *copy =
        create_at(mount->filesystem, source->dentry, mount->source, mount->flags | flags);
    TRY(attach(tree, point, copy));
    size_t count = 0;
    copies[count++] = (struct mount_copy){mount, copy};

    /* A mount always comes after the one that it sits on. */
    for (struct list_link *link = tree->mounts.first; existing > 0; existing--, link = link->next) {
        mount = LINK_OWNER(link, struct mount, tree_link);
        struct mount *parent = copied_parent(copies, count, mount);
        if (!parent)
            continue;
        copy = create_at(mount->filesystem, mount->root, mount->source, mount->flags | flags);
        TRY(attach(tree, &(struct path){parent, mount->point.dentry}, copy));
        copies[count++] = (struct mount_copy){mount, copy};
    }
    return 0;
}

static void tree_put(struct mount_tree *tree)
{
    if (!refcount_drop(&tree->references))
        return;
    while (!list_is_empty(&tree->mounts)) {
        OWNED(mount) mount = LIST_POP(&tree->mounts, struct mount, tree_link);
        list_remove(&mount->point_link);
        path_put(&mount->point);
    }
    heap_free(tree);
}

struct fs_context *fs_context_copy(const struct fs_context *original)
{
    struct fs_context *context = NEW(struct fs_context);
    if (!context)
        return NULL;
    refcount_take(&original->tree->references);
    *context = (struct fs_context){REFCOUNT_ONE, original->tree, path_take(&original->root),
                                   path_take(&original->cwd), original->umask};
    return context;
}

struct fs_context *fs_context_create(struct filesystem *filesystem, const char *source,
                                     uint32_t flags)
{
    OWNED(mount) mount = mount_create(filesystem, source, flags);
    struct mount_tree *tree = mount ? NEW(struct mount_tree) : NULL;
    if (!tree)
        return NULL;
    tree->references = REFCOUNT_ONE;
    tree->vfs = filesystem->vfs;
    list_append(&tree->mounts, &mount_take(mount)->tree_link);
    struct path root = {mount, mount->root};
    struct fs_context *context = fs_context_copy(
        &(struct fs_context){.tree = tree, .root = root, .cwd = root, .umask = DEFAULT_UMASK});
    tree_put(tree);
    return context;
}

struct fs_context *fs_context_take(struct fs_context *context)
{
    refcount_take(&context->references);
    return context;
}

void fs_context_put(struct fs_context *context)
{
    if (!refcount_drop(&context->references))
        return;
    path_put(&context->cwd);
    path_put(&context->root);
    tree_put(context->tree);
    heap_free(context);
}

static int enter_directory(struct path *place, const struct path *path)
{
    if (!inode_is_directory(path_inode(path)))
        return -ENOTDIR;
    TRY(inode_permission(path_inode(path), MAY_EXECUTE));
    path_replace(place, path);
    return 0;
}

int fs_context_change_directory(struct fs_context *context, const struct path *path)
{
    return enter_directory(&context->cwd, path);
}

int fs_context_change_root(struct fs_context *context, const struct path *path)
{
    return enter_directory(&context->root, path);
}
