/* A file that is in use and has no name. Each restore makes a copy of its own. */
#include "sentry/fs/gofer/image.h"
#include "sentry/fs/gofer/node.h"
#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/vfs/inode_image.h"

#define DELETED_BYTES_MAX (UINT64_C(4) << 30)

static bool can_still_be_read(struct inode *inode)
{
    return inode_is_regular(inode) && !list_is_empty(&inode->names) && node_of(inode)->fid;
}

static int refuse(struct image *image, struct inode *inode, int error, const char *why)
{
    struct dentry *name = LIST_FRONT(&inode->names, struct dentry, inode_link);
    struct mount *mount = filesystem_first_mount(image, inode->filesystem);
    if (!name || !mount)
        return image_fail(image, error, "cannot save a deleted file: %s", why);
    return path_fail(image, &(struct path){mount, name}, error, why);
}

static int check_fit_to_copy(struct image *image, struct inode *inode)
{
    TRY(inode_refresh(inode));
    if (inode->attributes.links > 0 && inode->writers > 0)
        return refuse(
            image, inode, -EOPNOTSUPP,
            "it is open for writing, and now has a name that the container does not know");
    if (inode->attributes.blocks > DELETED_BYTES_MAX / S_BLKSIZE)
        return refuse(image, inode, -EFBIG, "an image holds no deleted file of over 4 GiB");
    return 0;
}

/* Where it was, so that it takes no memory and can be linked; failing that, in memory. */
static int create_copy(const struct image *image, const struct path *home,
                       const struct attributes *wanted, struct inode **copy)
{
    struct creation creation = {.mode = S_IFREG | S_IRUSR | S_IWUSR,
                                .user = wanted->user,
                                .group = wanted->group,
                                .open_flags = O_RDWR};
    struct inode *directory = home->mount ? path_inode(home) : NULL;
    if (directory && inode_is_directory(directory) && directory->ops->create_unnamed &&
        path_check_writable(home) == 0 && image_may_create(image, home, &creation) &&
        directory->ops->create_unnamed(directory, &creation, copy) == 0)
        return 0;
    return tmpfs_create_inode(image->root->tree->vfs, &creation, copy);
}

static int save_copy(struct image *image, struct inode *inode)
{
    TRY(check_fit_to_copy(image, inode));
    SCOPED_PATH(home);
    inode_find_former_home(image, inode, &home);
    TRY(path_visit(image, &home));
    inode_visit_attributes(image, inode);
    VISIT(image, inode->linkable);
    int result = inode_visit_contents(image, inode);
    return result < 0 ? refuse(image, inode, result, strerrordesc_np(-result) ?: "") : 0;
}

static int load_copy(struct image *image, struct inode **copy)
{
    SCOPED_PATH(home);
    TRY(path_visit(image, &home));
    struct inode saved = {0};
    inode_visit_attributes(image, &saved);
    VISIT(image, saved.linkable);
    TRY(image->error);
    TRY(create_copy(image, &home, &saved.attributes, copy));
    (*copy)->linkable = saved.linkable;
    struct attribute_change change = {.fields = CHANGE_MODE | CHANGE_ACCESSED | CHANGE_MODIFIED,
                                      .mode = saved.attributes.mode,
                                      .accessed = saved.attributes.accessed,
                                      .modified = saved.attributes.modified};
    int result = inode_visit_contents(image, *copy) ?: (*copy)->ops->change(*copy, &change);
    SCOPED_TEXT(place);
    if (home.mount)
        path_append_names(&home, NULL, &place);
    return image_check(image, result, "cannot restore a deleted file in %s", place.data ?: "/");
}

static int describe_deleted(struct image *image, struct inode **inode)
{
    if (*inode)
        TRY(inode_check_unwatched(image, *inode));
    bool is_copied = *inode && can_still_be_read(*inode);
    if (!VISIT(image, is_copied))
        return inode_describe_remnant(image, inode);
    return *inode ? save_copy(image, *inode) : load_copy(image, inode);
}

static bool has_name(struct image *image, struct inode *inode)
{
    SCOPED_PATH(path);
    return inode_find_path(image, inode, &path);
}

const struct inode_kind gofer_node_kind = {
    .name = "gofer", .describe = describe_deleted, .is_left_on_host = has_name};
