#include "sentry/vfs/dentry.h"

#include "sentry/vfs/file.h"
#include "sentry/vfs/notify.h"

enum {
    STALE = 0, /* a generation that no filesystem has */
    UNUSED_WHEN_SHORT_OF_MEMORY = 512,
};

static uint64_t name_hash(const struct dentry *parent, struct bytes name)
{
    return table_hash((uintptr_t)parent, name);
}

/* Borrowed, and perhaps stale. */
static struct dentry *find(struct dentry *parent, struct bytes name)
{
    if (list_is_empty(&parent->children))
        return NULL;
    TABLE_FOR_EACH_MATCH (struct dentry, child, &parent->filesystem->names, name_hash(parent, name),
                          table_link) {
        if (child->parent == parent && bytes_equal(child->name, name))
            return child;
    }
    return NULL;
}

static void hash(struct dentry *dentry)
{
    table_insert(&dentry->filesystem->names, &dentry->table_link,
                 name_hash(dentry->parent, dentry->name));
    list_append(&dentry->parent->children, &dentry->sibling_link);
    dentry->hashed = true;
}

static void unhash(struct dentry *dentry)
{
    if (!dentry->hashed)
        return;
    table_remove(&dentry->filesystem->names, &dentry->table_link);
    list_remove(&dentry->sibling_link);
    dentry->hashed = false;
}

/* `name` may be the dentry's own. Without memory nothing changes. */
static bool set_name(struct dentry *dentry, struct bytes name)
{
    struct span storage = SPAN_OF(dentry->short_name);
    char *long_name = NULL;
    if (name.length > storage.length) {
        long_name = NEW_ARRAY(char, name.length);
        if (!long_name)
            return false;
        storage = span_make(long_name, name.length);
    }
    dentry->name = bytes_make(storage.data, span_copy(storage, name));
    heap_free(dentry->long_name);
    dentry->long_name = long_name;
    return true;
}

static void set_inode(struct dentry *dentry, struct inode *inode)
{
    dentry->inode = inode_take(inode);
    list_append(&inode->names, &dentry->inode_link);
}

struct dentry *dentry_take(struct dentry *dentry)
{
    list_remove(&dentry->unused_link);
    dentry->users++;
    return dentry;
}

struct dentry *dentry_create(struct dentry *parent, struct bytes name, struct inode *inode)
{
    struct dentry *dentry = NEW(struct dentry);
    if (!dentry || !set_name(dentry, name)) {
        heap_free(dentry);
        return NULL;
    }
    dentry->users = 1;
    dentry->parent = parent ? dentry_take(parent) : NULL;
    dentry->filesystem = parent ? parent->filesystem : inode->filesystem;
    dentry->generation = dentry->filesystem->generation;
    if (inode)
        set_inode(dentry, inode);
    return dentry;
}

/* Gives its reference to its parent. */
static struct dentry *destroy(struct dentry *dentry)
{
    struct dentry *parent = dentry->parent;
    OWNED(inode) inode = dentry->inode;
    unhash(dentry);
    list_remove(&dentry->unused_link);
    list_remove(&dentry->inode_link);
    heap_free(dentry->long_name);
    heap_free(dentry);
    if (inode && (inode->removed || inode->attributes.links == 0) && list_is_empty(&inode->names))
        notify_inode(inode, (struct bytes){0}, IN_DELETE_SELF, 0);
    return parent;
}

/* Where a lookup needs no host, a name without a file would only hold memory. */
static bool is_worth_keeping(const struct dentry *dentry)
{
    const struct filesystem_ops *ops = dentry->filesystem->ops;
    return dentry->hashed && !ops->uncached && (dentry->inode || ops->trusts);
}

/* Accepts NULL. */
static void release(struct dentry *dentry)
{
    while (dentry) {
        CHECK(dentry->users > 0);
        if (--dentry->users > 0)
            return;
        if (is_worth_keeping(dentry)) {
            list_append(&dentry->filesystem->unused, &dentry->unused_link);
            return;
        }
        dentry = destroy(dentry);
    }
}

size_t filesystem_shrink(struct filesystem *filesystem, size_t count)
{
    size_t forgotten = 0;
    for (; forgotten < count && !list_is_empty(&filesystem->unused); forgotten++)
        release(destroy(LIST_FRONT(&filesystem->unused, struct dentry, unused_link)));
    return forgotten;
}

/* The host's changes reach a watched file through its name, and a restore finds it so. */
bool filesystem_shed_name(struct filesystem *filesystem)
{
    struct dentry *oldest = LIST_FRONT(&filesystem->unused, struct dentry, unused_link);
    if (oldest && oldest->inode && inode_is_watched(oldest->inode)) {
        release(dentry_take(oldest));
        return false;
    }
    return filesystem_shrink(filesystem, 1);
}

/* The cache gives way before the guest runs out of memory. */
static size_t unused_allowance(const struct filesystem *filesystem)
{
    const struct budget *budget = budget_current();
    if (!budget || budget->used <= budget->limit / 2)
        return filesystem->unused_limit;
    return MIN(filesystem->unused_limit, (size_t)UNUSED_WHEN_SHORT_OF_MEMORY);
}

void dentry_put(struct dentry *dentry)
{
    struct filesystem *filesystem = dentry->filesystem;
    release(dentry);
    while (filesystem->unused.length > unused_allowance(filesystem) &&
           filesystem_shed_name(filesystem))
        continue;
}

/* Takes a name out of the cache. Whoever holds it keeps it, as a deleted one. */
static void forget(struct dentry *dentry)
{
    dentry_take(dentry);
    unhash(dentry);
    while (!list_is_empty(&dentry->children)) {
        struct dentry *child = LIST_FRONT(&dentry->children, struct dentry, sibling_link);
        unhash(dentry_take(child));
        release(child);
    }
    release(dentry);
}

uint64_t directory_version(const struct inode *directory)
{
    return directory->version + directory->filesystem->generation;
}

struct mutex *directory_lock(struct inode *directory)
{
    mutex_lock(&directory->lock);
    directory->locked_version = directory_version(directory);
    return &directory->lock;
}

/* What the filesystem has just said may be older than an invalidation that came meanwhile. */
static void confirm(struct dentry *dentry)
{
    const struct inode *directory = dentry->parent->inode;
    bool raced = directory->locked_version != directory_version(directory);
    dentry->generation = raced ? STALE : dentry->filesystem->generation;
}

static bool is_trusted(const struct dentry *dentry)
{
    const struct filesystem *filesystem = dentry->filesystem;
    if (dentry->pinned)
        return true;
    if (filesystem->ops->uncached || dentry->generation != filesystem->generation)
        return false;
    return !filesystem->ops->trusts ||
           filesystem->ops->trusts(dentry->parent->inode, dentry->inode);
}

struct dentry *dentry_cached(struct dentry *parent, struct bytes name)
{
    struct dentry *child = find(parent, name);
    return child && is_trusted(child) ? dentry_take(child) : NULL;
}

bool dentry_is_within(const struct dentry *dentry, const struct dentry *ancestor)
{
    while (dentry && dentry != ancestor)
        dentry = dentry->parent;
    return dentry;
}

/* Hashes it under a name that is free. If that cannot be, it is left deleted. */
static bool move(struct dentry *dentry, struct dentry *parent, struct bytes name)
{
    unhash(dentry);
    if (dentry_is_within(parent, dentry) || !set_name(dentry, name))
        return false;
    struct dentry *old_parent = dentry->parent;
    dentry->parent = dentry_take(parent);
    dentry->was_moved = true;
    hash(dentry);
    release(old_parent);
    return true;
}

/* A directory that the host has renamed takes its mounts and its users along. */
static struct dentry *follow_moved_directory(struct dentry *parent, struct bytes name,
                                             struct inode *inode)
{
    if (!inode || !inode_is_directory(inode) || inode->names.length != 1)
        return NULL;
    struct dentry *old = LIST_FRONT(&inode->names, struct dentry, inode_link);
    if (!old->parent || (old->hashed && is_trusted(old)) || dentry_is_within(parent, old))
        return NULL;
    OWNED(dentry) moved = dentry_take(old);
    return move(moved, parent, name) ? MOVE(moved) : NULL;
}

static struct dentry *store(struct dentry *parent, struct bytes name, struct inode *inode)
{
    struct dentry *child = find(parent, name);
    if (child && child->inode == inode) {
        dentry_take(child);
    } else {
        if (child)
            forget(child);
        child = follow_moved_directory(parent, name, inode);
    }
    if (!child) {
        child = dentry_create(parent, name, inode);
        if (!child)
            return NULL;
        hash(child);
    }
    confirm(child);
    return child;
}

int dentry_lookup(struct dentry *parent, struct bytes name, uint32_t open_flags,
                  struct dentry **child)
{
    struct inode *directory = parent->inode;
    if (name.length > LINUX_NAME_MAX)
        return -ENAMETOOLONG;
    if (directory->removed)
        return -ENOENT;
    *child = dentry_cached(parent, name);
    if (*child)
        return 0;

    OWNED(inode) inode = NULL;
    int result = -ENOENT;
    if (directory->ops->lookup)
        result = directory->ops->lookup(directory, name, open_flags, &inode);
    if (result < 0 && result != -ENOENT)
        return result;
    *child = store(parent, name, inode);
    return *child ? 0 : -ENOMEM;
}

/* The host can show one directory under two names, each with a cache of its own. */
static void invalidate_aliases(struct dentry *parent)
{
    if (parent->inode->names.length > 1)
        invalidate_directory(parent->inode);
}

struct dentry *dentry_record(struct dentry *parent, struct bytes name, struct inode *inode)
{
    invalidate_aliases(parent);
    return store(parent, name, inode);
}

static void displace(struct dentry *dentry, struct dentry *parent, struct bytes name)
{
    struct dentry *occupant = find(parent, name);
    if (occupant)
        forget(occupant);
    if (move(dentry, parent, name))
        confirm(dentry);
}

void dentry_record_rename(struct dentry *moved, struct dentry *target, bool exchange)
{
    OWNED(dentry) old_parent = dentry_take(moved->parent);
    char storage[LINUX_NAME_MAX];
    struct bytes old_name = bytes_make(storage, span_copy(SPAN_OF(storage), moved->name));
    invalidate_aliases(old_parent);
    invalidate_aliases(target->parent);
    unhash(moved);
    if (exchange)
        unhash(target);
    displace(moved, target->parent, target->name);
    if (exchange)
        displace(target, old_parent, old_name);
    else
        release(store(old_parent, old_name, NULL));
}

void cache_listed_name(struct file *directory, struct bytes name, struct inode *inode)
{
    struct dentry *parent = directory->path.dentry;
    struct dentry *known = find(parent, name);
    if (!known || !known->pinned) {
        OWNED(dentry) child = store(parent, name, inode);
    }
}

void invalidate_name(struct inode *directory, struct bytes name)
{
    directory->version++;
    LIST_FOR_EACH (struct dentry, parent, &directory->names, inode_link) {
        struct dentry *child = find(parent, name);
        if (!child)
            continue;
        child->generation = STALE;
        /* It may be all that keeps a deleted file open on the host. */
        if (child->users == 0 && directory->names.length == 1) {
            release(destroy(child));
            return;
        }
    }
}

void invalidate_directory(struct inode *directory)
{
    directory->version++;
    LIST_FOR_EACH (struct dentry, parent, &directory->names, inode_link) {
        LIST_FOR_EACH (struct dentry, child, &parent->children, sibling_link)
            child->generation = STALE;
    }
}

void invalidate_filesystem(struct filesystem *filesystem)
{
    filesystem->generation++;
}

struct inode *cached_name_inode(struct inode *directory, struct bytes name)
{
    LIST_FOR_EACH (struct dentry, parent, &directory->names, inode_link) {
        const struct dentry *child = find(parent, name);
        if (child && child->inode)
            return child->inode;
    }
    return NULL;
}
