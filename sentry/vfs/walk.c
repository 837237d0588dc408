#include "sentry/vfs/walk.h"

#include <linux/openat2.h>

#include "sentry/vfs/walker.h"

enum {
    LINKS_MAX = 40,
    RESOLVE_SCOPED = RESOLVE_BENEATH | RESOLVE_IN_ROOT,
};

void walk_end(struct walk *walk)
{
    path_put(&walk->at);
    path_put(&walk->root);
    heap_free(walk->spliced);
}

static bool starts_with_slash(struct bytes text)
{
    return text.length > 0 && text.data[0] == '/';
}

static struct bytes skip_slashes(struct bytes text)
{
    while (starts_with_slash(text))
        text = bytes_after(text, 1);
    return text;
}

static int jump(struct walk *walk, const struct path *target)
{
    if ((walk->resolve & RESOLVE_NO_XDEV) && walk->at.mount && walk->at.mount != target->mount)
        return -EXDEV;
    path_replace(&walk->at, target);
    return 0;
}

static int jump_to_root(struct walk *walk)
{
    return walk->resolve & RESOLVE_BENEATH ? -EXDEV : jump(walk, &walk->root);
}

static const struct path *start_of(const struct pathname *name)
{
    return name->start.mount ? &name->start : &name->context->cwd;
}

static int begin(struct walk *walk, const struct pathname *name)
{
    walk->rest = bytes_of_string(name->text);
    walk->resolve = name->resolve;
    if (walk->rest.length == 0)
        return -ENOENT;
    walk->root = path_take(name->resolve & RESOLVE_SCOPED ? start_of(name) : &name->context->root);
    return starts_with_slash(walk->rest) ? jump_to_root(walk) : jump(walk, start_of(name));
}

static bool is_synchronized(const struct walk *walk)
{
    const struct filesystem *filesystem = walk->at.dentry->filesystem;
    return !filesystem->ops->synchronize || walk->synchronized == filesystem;
}

/* Lets the filesystem catch up with the host, once. */
static void synchronize(struct walk *walk)
{
    struct filesystem *filesystem = walk->at.dentry->filesystem;
    if (!is_synchronized(walk)) {
        walk->synchronized = filesystem;
        filesystem->ops->synchronize(filesystem);
    }
}

int walk_prepare_change(struct walk *walk)
{
    synchronize(walk);
    struct inode *directory = path_inode(&walk->at);
    return inode_permission(directory, MAY_WRITE) == 0 ? 0 : inode_refresh(directory);
}

static int check_search(struct walk *walk)
{
    struct inode *directory = path_inode(&walk->at);
    if (!inode_is_directory(directory))
        return -ENOTDIR;
    if (inode_permission(directory, MAY_EXECUTE) == 0)
        return 0;
    synchronize(walk);
    TRY(inode_refresh(directory));
    return inode_permission(directory, MAY_EXECUTE);
}

static int step_up(struct walk *walk)
{
    struct path above = walk->at;
    if (!path_leave_mounts(&above, &walk->root))
        return walk->resolve & RESOLVE_BENEATH ? -EXDEV : 0;
    above.dentry = above.dentry->parent;
    /* A rename can carry a directory out of a bind mount, or out of the scope of the walk. */
    if (above.mount->root->parent && !dentry_is_within(above.dentry, above.mount->root))
        return -ENOENT;
    if ((walk->resolve & RESOLVE_SCOPED) && !path_is_under(&above, &walk->root))
        return -EAGAIN;
    TRY(jump(walk, &above));
    return path_enter_mounts(&walk->at) && (walk->resolve & RESOLVE_NO_XDEV) ? -EXDEV : 0;
}

static int follow_magic_link(struct walk *walk, struct inode *link)
{
    SCOPED_PATH(target);
    TRY(link->ops->jump(link, &target));
    if (walk->resolve & RESOLVE_NO_MAGICLINKS)
        return -ELOOP;
    return walk->resolve & RESOLVE_SCOPED ? -EXDEV : jump(walk, &target);
}

/* Puts the link's text in front of what is left to walk. */
static int follow_link(struct walk *walk, struct inode *link)
{
    if (++walk->links > LINKS_MAX || (walk->resolve & RESOLVE_NO_SYMLINKS))
        return -ELOOP;
    if (link->ops->jump)
        return follow_magic_link(walk, link);
    if (!link->ops->read_link)
        return -EINVAL;
    char storage[LINUX_PATH_MAX];
    int64_t length = TRY(link->ops->read_link(link, SPAN_OF(storage)));
    struct bytes target = bytes_slice(BYTES_OF(storage), 0, (size_t)length);
    target = bytes_up_to(target, bytes_find(target, '\0'));
    if (target.length == 0)
        return -ENOENT;

    char *spliced = NEW_ARRAY(char, target.length + walk->rest.length);
    if (!spliced)
        return -ENOMEM;
    struct span whole = span_make(spliced, target.length + walk->rest.length);
    span_copy(span_after(whole, span_copy(whole, target)), walk->rest);
    heap_free(walk->spliced);
    walk->spliced = spliced;
    walk->rest = span_bytes(whole);
    return starts_with_slash(target) ? jump_to_root(walk) : 0;
}

static int step_onto(struct walk *walk, struct dentry *child, bool follow)
{
    if (!child->inode)
        return -ENOENT;
    SCOPED_PATH(next);
    next = path_take(&(struct path){walk->at.mount, child});
    path_enter_mounts(&next);
    if (follow && inode_is_symlink(path_inode(&next))) {
        TRY(follow_link(walk, path_inode(&next)));
        return WALK_AGAIN;
    }
    TRY(jump(walk, &next));
    return WALK_ARRIVED;
}

/* Passing through to a mount needs no news from the host. */
static int find_child(struct walk *walk, uint32_t open_flags, struct dentry **child)
{
    struct dentry *parent = walk->at.dentry;
    *child = dentry_cached(parent, walk->name);
    if (!is_synchronized(walk) && !(*child && (*child)->pinned)) {
        if (*child)
            dentry_put(MOVE(*child));
        synchronize(walk);
        *child = dentry_cached(parent, walk->name);
    }
    if (*child)
        return 0;
    if (walk->resolve & RESOLVE_CACHED)
        return -EAGAIN;
    SCOPED_DIRECTORY_LOCK(parent->inode);
    return dentry_lookup(parent, walk->name, open_flags, child);
}

static int step(struct walk *walk, bool follow, uint32_t open_flags)
{
    if (walk->kind == COMPONENT_DOT_DOT)
        TRY(step_up(walk));
    if (walk->kind != COMPONENT_NAME)
        return WALK_ARRIVED;
    OWNED(dentry) child = NULL;
    TRY(find_child(walk, open_flags, &child));
    return step_onto(walk, child, follow);
}

static enum component_kind kind_of(struct bytes name)
{
    if (name.length == 0)
        return COMPONENT_NONE;
    if (bytes_equal_string(name, "."))
        return COMPONENT_DOT;
    return bytes_equal_string(name, "..") ? COMPONENT_DOT_DOT : COMPONENT_NAME;
}

static int advance_to_last(struct walk *walk)
{
    for (;;) {
        struct bytes text = skip_slashes(walk->rest);
        walk->name = bytes_up_to(text, bytes_find(text, '/'));
        walk->kind = kind_of(walk->name);
        if (walk->kind == COMPONENT_NONE)
            return 0;
        walk->rest = bytes_after(text, walk->name.length);
        TRY(check_search(walk));
        if (skip_slashes(walk->rest).length == 0) {
            walk->wants_directory |= walk->rest.length > 0;
            return 0;
        }
        TRY(step(walk, true, NOT_OPENING));
    }
}

int walk_to_parent(struct walk *walk, const struct pathname *name)
{
    TRY(begin(walk, name));
    return advance_to_last(walk);
}

static int continue_after(struct walk *walk, int stepped)
{
    if (stepped == WALK_AGAIN)
        TRY(advance_to_last(walk));
    return stepped;
}

int walk_last(struct walk *walk, bool follow, uint32_t open_flags)
{
    return continue_after(walk, step(walk, follow || walk->wants_directory, open_flags));
}

int walk_last_onto(struct walk *walk, struct dentry *child, bool follow)
{
    return continue_after(walk, step_onto(walk, child, follow));
}

int walk_finish(struct walk *walk)
{
    if (walk->wants_directory && !inode_is_directory(path_inode(&walk->at)))
        return -ENOTDIR;
    /* A rename can carry a directory out of the scope while the walk is blocked in it. */
    if ((walk->resolve & RESOLVE_SCOPED) && !path_is_under(&walk->at, &walk->root))
        return -EXDEV;
    synchronize(walk);
    return inode_refresh(path_inode(&walk->at));
}

int path_refresh(const struct path *path)
{
    struct inode *inode = path_inode(path);
    bool is_open_file = inode_is_regular(inode) && inode->openers > 0;
    if (inode->filesystem->ops->synchronize && !is_open_file)
        inode->filesystem->ops->synchronize(inode->filesystem);
    return inode_refresh(inode);
}

int path_resolve(const struct pathname *name, uint32_t flags, struct path *path)
{
    SCOPED_WALK(walk);
    if ((flags & WALK_EMPTY) && name->text[0] == '\0') {
        walk.at = path_take(start_of(name));
        TRY(path_refresh(&walk.at));
    } else {
        TRY(walk_to_parent(&walk, name));
        while (TRY(walk_last(&walk, flags & WALK_FOLLOW, NOT_OPENING)) == WALK_AGAIN)
            continue;
        TRY(walk_finish(&walk));
    }
    if ((flags & WALK_DIRECTORY) && !inode_is_directory(path_inode(&walk.at)))
        return -ENOTDIR;
    *path = walk.at;
    walk.at = (struct path){0};
    return 0;
}
