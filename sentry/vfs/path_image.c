/* Paths in a checkpoint: the names that still lead somewhere, and then those that were deleted. */
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/inode_image.h"
#include "sentry/vfs/vfs.h"

enum origin { NO_PATH, FROM_ROOT, ON_PIPES, ON_SOCKETS, ON_ANONYMOUS, ON_MEMORY };

enum { LABEL_BYTES_MAX = 1024, TYPE_SHIFT = 12 };

struct step {
    struct dentry *name;
    struct path reached; /* the root of a mount, if one covers the name */
};

/* The way from a root to a path. It holds references, since names change at any block. */
struct trail {
    struct step *steps;
    size_t length;
    bool is_rooted;
};

static void trail_end(struct trail *trail)
{
    for (size_t index = 0; index < trail->length; index++) {
        dentry_put(trail->steps[index].name);
        path_put(&trail->steps[index].reached);
    }
    heap_free(trail->steps);
}
#define SCOPED_TRAIL(name) __attribute__((cleanup(trail_end))) struct trail name = {0}

static int trail_make(const struct path *path, const struct path *root, struct trail *trail)
{
    size_t length = 0;
    struct path at = *path;
    for (; path_leave_mounts(&at, root); at.dentry = at.dentry->parent)
        length++;
    trail->is_rooted = path_equal(&at, root);
    if (!(trail->steps = NEW_ARRAY(struct step, length + 1)))
        return -ENOMEM;
    trail->length = length;
    for (at = *path; length > 0; at.dentry = at.dentry->parent) {
        struct step *step = &trail->steps[--length];
        step->reached = path_take(&at);
        path_leave_mounts(&at, root);
        step->name = dentry_take(at.dentry);
    }
    return 0;
}

static int step_down(struct path *at, struct bytes name)
{
    struct inode *directory = path_inode(at);
    if (!inode_is_directory(directory))
        return -ENOTDIR;
    struct filesystem *filesystem = at->dentry->filesystem;
    if (filesystem->ops->synchronize)
        filesystem->ops->synchronize(filesystem);
    OWNED(dentry) child = NULL;
    {
        SCOPED_DIRECTORY_LOCK(directory);
        TRY(dentry_lookup(at->dentry, name, NOT_OPENING, &child));
    }
    if (!child->inode)
        return -ENOENT;
    path_replace(at, &(struct path){at->mount, child});
    path_enter_mounts(at);
    return 0;
}

static struct bytes copy_name(const struct dentry *dentry, struct entry_name *name)
{
    return name->bytes = bytes_make(name->storage, span_copy(SPAN_OF(name->storage), dentry->name));
}

/* Where every lookup gives a new dentry, the inode tells a process from a later one of its id. */
static bool is_same_place(const struct path *found, const struct path *held)
{
    if (found->mount != held->mount || !held->dentry->filesystem->ops->uncached)
        return path_equal(found, held);
    return path_inode(found) == path_inode(held);
}

/* How many of its steps a walk still takes. A name that cannot be asked for fails the image. */
static size_t trail_follow(struct image *image, const struct trail *trail, const struct path *root)
{
    SCOPED_PATH(at);
    at = path_take(root);
    size_t count = 0;
    for (struct entry_name name = {0}; count < trail->length; count++) {
        const struct step *step = &trail->steps[count];
        int result = step_down(&at, copy_name(step->name, &name));
        if (result != -ENOENT && result != -ENOTDIR && result != -ESRCH)
            path_check(image, &step->reached, result);
        if (result < 0 || !is_same_place(&at, &step->reached))
            break;
    }
    return count;
}

bool path_is_reachable(struct image *image, const struct path *path, const struct path *root)
{
    SCOPED_TRAIL(trail);
    return path_check(image, path, trail_make(path, root, &trail)) == 0 && trail.is_rooted &&
           trail_follow(image, &trail, root) == trail.length;
}

int path_fail(struct image *image, const struct path *path, int error, const char *why)
{
    SCOPED_TEXT(name);
    path_describe(path, NULL, &name);
    return image_fail(image, error, "cannot %s %.800s: %s", image->loading ? "restore" : "save",
                      name.data ?: "", why);
}

int path_check(struct image *image, const struct path *path, int64_t result)
{
    if (result >= 0 || image->error)
        return image->error;
    return path_fail(image, path, (int)result, strerrordesc_np((int)-result) ?: "unknown error");
}

bool is_entry_name(struct bytes name)
{
    return name.length > 0 && name.length <= LINUX_NAME_MAX &&
           bytes_find(name, '/') == name.length && bytes_find(name, '\0') == name.length &&
           !bytes_equal_string(name, ".") && !bytes_equal_string(name, "..");
}

int entry_name_visit(struct image *image, struct entry_name *name)
{
    size_t length = image->loading ? 0 : span_copy(SPAN_OF(name->storage), name->bytes);
    length = image_count(image, length, LINUX_NAME_MAX);
    image_span(image, span_make(name->storage, length));
    name->bytes = bytes_make(name->storage, length);
    return image_require(image, is_entry_name(name->bytes), "file name");
}

static uint32_t visit_type(struct image *image, const struct inode *inode)
{
    uint32_t type = (inode->attributes.mode & S_IFMT) >> TYPE_SHIFT;
    return (uint32_t)image_unsigned(image, type, S_IFMT >> TYPE_SHIFT) << TYPE_SHIFT;
}

static void save_live_steps(struct image *image, const struct trail *trail, size_t count)
{
    image_count(image, count, SIZE_MAX);
    for (size_t index = 0; index < count; index++) {
        const struct step *step = &trail->steps[index];
        entry_name_visit(image, &(struct entry_name){.bytes = step->name->name});
        image_unsigned(image, step->reached.dentry != step->name, true);
        visit_type(image, path_inode(&step->reached));
    }
}

/* Gives a problem with the names, rather than failing with it, and then `wanted` has them all. */
static int load_live_steps(struct image *image, struct path *at, struct text *wanted)
{
    int problem = 0;
    for (size_t left = image_count(image, 0, SIZE_MAX); left > 0; left--) {
        struct entry_name name = {0};
        TRY(entry_name_visit(image, &name));
        bool was_mounted = image_unsigned(image, 0, true);
        uint32_t type = visit_type(image, path_inode(at));
        text_printf(wanted, "/%.*s", (int)name.bytes.length, name.storage);
        const struct mount *above = at->mount;
        problem = problem ?: step_down(at, name.bytes);
        if (was_mounted && (problem == -ENOENT || (!problem && at->mount == above)))
            return image_fail(image, -ENOENT, "the bundle has no mount at %s, which was in use",
                              wanted->data ?: "");
        if (!problem && (path_inode(at)->attributes.mode & S_IFMT) != type)
            problem = left > 1 ? -ENOTDIR : -EMEDIUMTYPE;
    }
    return problem ?: inode_refresh(path_inode(at));
}

int path_visit_under(struct image *image, const struct path *root, struct path *path,
                     bool may_be_missing)
{
    if (!image->loading) {
        SCOPED_TRAIL(trail);
        TRY(trail_make(path, root, &trail));
        save_live_steps(image, &trail, trail.length);
        return image->error;
    }
    SCOPED_TEXT(wanted);
    *path = path_take(root);
    int problem = load_live_steps(image, path, &wanted);
    if (problem < 0)
        path_put(path);
    if (may_be_missing && (problem == -ENOENT || problem == -ENOTDIR || problem == -EMEDIUMTYPE))
        return image->error;
    const char *name = wanted.data ?: "/";
    if (problem == -EMEDIUMTYPE)
        return image_fail(image, -EINVAL, "cannot restore %s: it is now another type of file",
                          name);
    return image_check(image, problem, "cannot restore %s", name);
}

static int save_from_root(struct image *image, const struct path *path)
{
    struct path root = image_root_path(image);
    SCOPED_TRAIL(trail);
    TRY(trail_make(path, &root, &trail));
    size_t live = trail_follow(image, &trail, &root);
    const struct mount *last = live ? trail.steps[live - 1].reached.mount : root.mount;
    if (!trail.is_rooted || last != path->mount)
        return path_fail(image, path, -EOPNOTSUPP, "its mount is no longer in place");
    save_live_steps(image, &trail, live);
    image_count(image, trail.length - live, SIZE_MAX);
    for (size_t index = live; index < trail.length; index++) {
        struct dentry *deleted = trail.steps[index].name;
        entry_name_visit(image, &(struct entry_name){.bytes = deleted->name});
        TRY(inode_visit(image, &(struct inode *){deleted->inode}));
    }
    return image->error;
}

/* Two paths that shared a dentry do so again: a deleted root must still stop "..". */
static struct dentry *obtain_unhashed(struct dentry *parent, struct bytes name, struct inode *inode)
{
    LIST_FOR_EACH (struct dentry, known, &inode->names, inode_link) {
        if (!known->hashed && known->parent == parent && bytes_equal(known->name, name))
            return dentry_take(known);
    }
    return dentry_create(parent, name, inode);
}

/* A file of the host's must not come under the flags of another mount, nor a tree into itself. */
static bool could_have_been_in(struct image *image, const struct path *parent, struct inode *inode)
{
    if (!inode_is_directory(path_inode(parent)))
        return false;
    bool is_uncached = inode->filesystem->ops->uncached;
    if (inode_is_directory(inode))
        return inode->is_from_image &&
               (inode->removed || (is_uncached && inode->filesystem == parent->mount->filesystem));
    SCOPED_PATH(link);
    return inode->is_from_image ||
           (inode_find_path(image, inode, &link) && link.mount == parent->mount);
}

static int load_deleted_step(struct image *image, struct path *at)
{
    struct entry_name name = {0};
    OWNED(inode) inode = NULL;
    TRY(entry_name_visit(image, &name));
    TRY(inode_visit(image, &inode));
    if (!inode || !could_have_been_in(image, at, inode))
        return image_require(image, false, "deleted file");
    OWNED(dentry) dentry = obtain_unhashed(at->dentry, name.bytes, inode);
    if (!dentry)
        return -ENOMEM;
    path_replace(at, &(struct path){at->mount, dentry});
    return 0;
}

static int load_from_root(struct image *image, struct path *path)
{
    struct path root = image_root_path(image);
    TRY(path_visit_under(image, &root, path, false));
    TRY(path_check_way(image, path));
    for (size_t left = image_count(image, 0, SIZE_MAX); left > 0; left--)
        TRY(load_deleted_step(image, path));
    return image->error;
}

static struct mount *internal_mount(const struct vfs *vfs, enum origin origin)
{
    struct mount *const mounts[] = {[ON_PIPES] = vfs->pipes,
                                    [ON_SOCKETS] = vfs->sockets,
                                    [ON_ANONYMOUS] = vfs->anonymous,
                                    [ON_MEMORY] = vfs->memory};
    return mounts[origin];
}

static int visit_pathless(struct image *image, struct path *path)
{
    SCOPED_TEXT(storage);
    struct bytes label = path->mount ? path->dentry->name : (struct bytes){0};
    image_bytes(image, &label, LABEL_BYTES_MAX, &storage);
    OWNED(inode) inode = path->mount ? inode_take(path_inode(path)) : NULL;
    TRY(inode_visit(image, &inode));
    if (!image->loading)
        return 0;
    struct mount *mount = NULL;
    /* An inherited descriptor may be of another type now, and so on another of these mounts. */
    for (enum origin other = ON_PIPES; inode && other <= ON_MEMORY; other++) {
        struct mount *home = internal_mount(image->root->tree->vfs, other);
        if (home && home->filesystem == inode->filesystem)
            mount = home;
    }
    if (!mount || inode_is_directory(inode) || label.length == 0)
        return image_require(image, false, "file without a name");
    OWNED(dentry) dentry = obtain_unhashed(NULL, label, inode);
    if (!dentry)
        return -ENOMEM;
    *path = path_take(&(struct path){mount, dentry});
    return 0;
}

static enum origin origin_of(const struct vfs *vfs, const struct path *path)
{
    for (enum origin origin = ON_PIPES; path->mount && origin <= ON_MEMORY; origin++) {
        if (path->mount == internal_mount(vfs, origin))
            return origin;
    }
    return path->mount ? FROM_ROOT : NO_PATH;
}

int path_visit(struct image *image, struct path *path)
{
    enum origin origin = image_unsigned(image, origin_of(image->root->tree->vfs, path), ON_MEMORY);
    int result = 0;
    if (origin == FROM_ROOT)
        result = image->loading ? load_from_root(image, path) : save_from_root(image, path);
    else if (origin != NO_PATH)
        result = visit_pathless(image, path);
    if (image_check(image, result, "cannot visit a path") < 0 && image->loading)
        path_put(path);
    return image->error;
}
