/* Inodes in a checkpoint: by a name if one leads to them, or else described. */
#include "sentry/vfs/inode_image.h"

#include <inttypes.h>

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/vfs.h"

enum description { BY_NAME, BY_KIND, PATHLESS, REMNANT };

enum { KIND_NAME_BYTES = 32 };

/* What is left of a deleted directory, FIFO or the like, or of a file of a process that ended. */
struct remnant {
    struct inode inode;
    struct text target;
};

static int64_t read_nothing(struct file *file, struct uio *io, int64_t *offset, uint32_t flags)
{
    (void)io, (void)offset, (void)flags;
    return inode_is_directory(file->inode) ? -EISDIR : -ESRCH;
}

static int sync_nothing(struct file *file, bool data_only)
{
    (void)file, (void)data_only;
    return 0;
}

static int open_remnant(struct inode *inode, struct file *file)
{
    static const struct file_ops ops = {.seekable = true,
                                        .kind = &reopened_file_kind,
                                        .read = read_nothing,
                                        .write = read_nothing,
                                        .sync = sync_nothing};
    (void)inode;
    file->ops = &ops;
    return 0;
}

static int64_t read_target(struct inode *inode, struct span to)
{
    return (int64_t)span_copy(to, text_bytes(&CONTAINER_OF(inode, struct remnant, inode)->target));
}

static void release_remnant(struct inode *inode)
{
    AUTO_FREE struct remnant *remnant = CONTAINER_OF(inode, struct remnant, inode);
    text_free(&remnant->target);
}

static const struct inode_ops remnant_ops = {
    .read_link = read_target,
    .open = open_remnant,
    .change = inode_apply_change,
    .release = release_remnant,
};

int inode_visit_attributes(struct image *image, struct inode *inode)
{
    struct attributes *attributes = &inode->attributes;
    attributes->mode = (attributes->mode & S_IFMT) |
                       (uint32_t)image_unsigned(image, attributes->mode & ALLPERMS, ALLPERMS);
    VISIT(image, attributes->user);
    VISIT(image, attributes->group);
    VISIT(image, attributes->number);
    image_timespec(image, &attributes->accessed);
    image_timespec(image, &attributes->modified);
    image_timespec(image, &attributes->changed);
    image_timespec(image, &attributes->born);
    return image->error;
}

int inode_visit_creation(struct image *image, struct inode *inode, struct creation *creation,
                         struct text *storage)
{
    AUTO_FREE char *target = NULL;
    *creation = (struct creation){.open_flags = NOT_OPENING};
    if (inode) {
        creation->mode = inode->attributes.mode & S_IFMT;
        creation->device = inode->attributes.device;
    }
    if (inode && inode_is_symlink(inode) && inode->ops->read_link) {
        if (!(target = NEW_ARRAY(char, LINUX_PATH_MAX)))
            return -ENOMEM;
        int64_t length = inode->ops->read_link(inode, span_make(target, LINUX_PATH_MAX - 1));
        creation->target = bytes_make(target, (size_t)MAX(length, 0));
    }
    uint32_t type = VISIT(image, creation->mode);
    if (S_ISCHR(type) || S_ISBLK(type))
        VISIT(image, creation->device);
    if (S_ISLNK(type))
        image_bytes(image, &creation->target, LINUX_PATH_MAX - 1, storage);
    if (inode)
        creation->target = (struct bytes){0};
    bool is_known = type == S_IFREG || type == S_IFDIR || type == S_IFLNK || type == S_IFIFO ||
                    type == S_IFSOCK || type == S_IFCHR || type == S_IFBLK;
    return image_require(image, is_known, "type of file");
}

int inode_describe_remnant(struct image *image, struct inode **inode)
{
    SCOPED_TEXT(target);
    struct creation creation;
    TRY(inode_visit_creation(image, *inode, &creation, &target));
    if (!*inode) {
        struct remnant *remnant = NEW(struct remnant);
        if (!remnant)
            return -ENOMEM;
        *inode = &remnant->inode;
        inode_init(*inode, image->root->tree->vfs->anonymous->filesystem, &remnant_ops,
                   creation.mode, 0);
        (*inode)->attributes.links = 0;
        (*inode)->attributes.device = creation.device;
        (*inode)->removed = S_ISDIR(creation.mode);
        text_append(&remnant->target, creation.target);
    }
    return inode_visit_attributes(image, *inode);
}

/* A watch would come back on a copy, and never hear of the file again. */
int inode_check_unwatched(struct image *image, struct inode *inode)
{
    if (list_is_empty(&inode->watches) || inode->removed || inode_refresh(inode) < 0 ||
        inode->attributes.links == 0)
        return 0;
    return image_fail(image, -EOPNOTSUPP,
                      "inotify watches inode %" PRIu64 ", which the host has moved out of sight",
                      inode->attributes.number);
}

static int describe_pathless(struct image *image, struct inode **inode)
{
    const struct vfs *vfs = image->root->tree->vfs;
    uint32_t type = *inode ? (*inode)->attributes.mode & S_IFMT : 0;
    VISIT(image, type);
    TRY(image_require(image, !type || type == S_IFIFO || type == S_IFSOCK, "type of file"));
    struct mount *mount = !type ? vfs->anonymous : type == S_IFIFO ? vfs->pipes : vfs->sockets;
    if (!*inode && !(*inode = inode_create_pathless(mount, type)))
        return -ENOMEM;
    return inode_visit_attributes(image, *inode);
}

static int describe_by_kind(struct image *image, struct inode **inode)
{
    char name[KIND_NAME_BYTES] = "";
    if (*inode)
        span_copy_string(SPAN_OF(name), bytes_of_string((*inode)->ops->kind->name));
    image_string(image, SPAN_OF(name));
    for (const struct inode_kind *const *kind = image->inode_kinds; *kind; kind++) {
        if (strcmp((*kind)->name, name) == 0)
            return (*kind)->describe(image, inode);
    }
    return image_fail(image, -EINVAL, "an inode is of an unknown kind, \"%s\"", name);
}

/* With a reference, or NULL. The list may change whenever the caller blocks. */
static struct dentry *nth_name(struct inode *inode, size_t index)
{
    LIST_FOR_EACH (struct dentry, dentry, &inode->names, inode_link) {
        if (index-- == 0)
            return dentry_take(dentry);
    }
    return NULL;
}

static bool find_mount_for(struct image *image, struct dentry *dentry, struct path *path)
{
    struct path root = image_root_path(image);
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        struct path candidate = {mount, dentry};
        if (mount->filesystem == dentry->filesystem && dentry_is_within(dentry, mount->root) &&
            path_is_reachable(image, &candidate, &root)) {
            *path = path_take(&candidate);
            return true;
        }
    }
    return false;
}

bool inode_find_path(struct image *image, struct inode *inode, struct path *path)
{
    for (size_t index = 0;; index++) {
        OWNED(dentry) name = nth_name(inode, index);
        if (!name || find_mount_for(image, name, path))
            return name;
    }
}

bool inode_find_former_home(struct image *image, struct inode *inode, struct path *path)
{
    for (struct dentry *at = nth_name(inode, 0); at;) {
        OWNED(dentry) left = at;
        OWNED(dentry) parent = left->parent ? dentry_take(left->parent) : NULL;
        if (parent && parent->inode->attributes.links > 0 && find_mount_for(image, parent, path))
            return true;
        at = MOVE(parent);
    }
    return false;
}

static enum description choose_description(struct image *image, struct inode *inode,
                                           struct path *path)
{
    if (inode->filesystem != inode->filesystem->vfs->being_visited &&
        inode_find_path(image, inode, path))
        return BY_NAME;
    return inode->ops->kind ? BY_KIND : inode_is_pathless(inode) ? PATHLESS : REMNANT;
}

static int describe_inode(struct image *image, struct inode **inode)
{
    SCOPED_PATH(path);
    enum description description = *inode ? choose_description(image, *inode, &path) : BY_NAME;
    VISIT_WITHIN(image, description, BY_NAME, REMNANT);
    if (description == BY_NAME) {
        TRY(path_visit(image, &path));
        if (image->loading && path.mount)
            *inode = inode_take(path_inode(&path));
        return 0;
    }
    TRY(description == BY_KIND    ? describe_by_kind(image, inode)
        : description == PATHLESS ? describe_pathless(image, inode)
                                  : inode_describe_remnant(image, inode));
    if (image->loading && *inode)
        (*inode)->is_from_image = true;
    return 0;
}

DEFINE_VISIT(inode, describe_inode, inode_take, inode_put);
