/* Mounts in a checkpoint. The tree is the restoring command's: an image only fills it. */
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/inode_image.h"
#include "sentry/vfs/vfs.h"

enum { TYPE_NAME_BYTES = 32, PLACE_BYTES_MAX = 16 * LINUX_PATH_MAX };

#define NUMBERS_MAX (INT64_C(1) << 62)

struct path image_root_path(const struct image *image)
{
    struct mount *mount = LIST_FRONT(&image->root->tree->mounts, struct mount, tree_link);
    return (struct path){mount, mount->root};
}

struct mount *filesystem_first_mount(const struct image *image, struct filesystem *filesystem)
{
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        if (mount->root == filesystem->root)
            return mount;
    }
    return NULL;
}

static bool leads_to(const struct inode *inode, const struct dentry *dentry)
{
    while (dentry && dentry->inode != inode)
        dentry = dentry->parent;
    return dentry;
}

bool inode_bears_mount(const struct image *image, const struct inode *inode)
{
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        if (leads_to(inode, mount->root) || leads_to(inode, mount->point.dentry))
            return true;
    }
    return false;
}

static bool is_at(struct mount *mount, const char *type, struct bytes place)
{
    if (mount->root != mount->filesystem->root || strcmp(mount->filesystem->ops->name, type) != 0)
        return false;
    SCOPED_TEXT(own);
    path_append_names(&(struct path){mount, mount->root}, NULL, &own);
    return bytes_equal(text_bytes(&own), place);
}

static int report_missing(struct image *image, const char *type, const char *place)
{
    if (strcmp(type, "overlay") == 0)
        return image_fail(image, -ENOENT,
                          "the image holds what was written to an overlay at %s, and the "
                          "container has none there; restore it with --overlay",
                          place);
    return image_fail(image, -ENOENT,
                      "the image holds the files of a %s at %s, and the bundle has no such mount",
                      type, place);
}

/* Mounts of one type at one place are told apart by how many lie below. */
int mount_visit(struct image *image, struct mount **mount)
{
    char type[TYPE_NAME_BYTES] = "";
    SCOPED_TEXT(storage);
    if (*mount) {
        span_copy_string(SPAN_OF(type), bytes_of_string((*mount)->filesystem->ops->name));
        path_append_names(&(struct path){*mount, (*mount)->root}, NULL, &storage);
    }
    struct bytes place = text_bytes(&storage);
    image_string(image, SPAN_OF(type));
    image_bytes(image, &place, PLACE_BYTES_MAX, &storage);
    uint64_t wanted = image->loading ? image_unsigned(image, 0, UINT32_MAX) : 0;
    TRY(storage.failed ? -ENOMEM : image->error);
    uint64_t below = 0;
    LIST_FOR_EACH (struct mount, other, &image->root->tree->mounts, tree_link) {
        if (!is_at(other, type, place))
            continue;
        if (image->loading ? below == wanted : other == *mount) {
            if (!image->loading)
                image_unsigned(image, below, UINT32_MAX);
            *mount = other;
            return image->error;
        }
        below++;
    }
    return report_missing(image, type, storage.data);
}

static void visit_numbering(struct image *image, struct filesystem *filesystem)
{
    uint64_t last = image_unsigned(image, filesystem->last_number, NUMBERS_MAX);
    filesystem->last_number = MAX(filesystem->last_number, last);
}

/* The names that were cached are those of the empty filesystem. */
static void forget_names(struct filesystem *filesystem)
{
    invalidate_filesystem(filesystem);
    filesystem_shrink(filesystem, SIZE_MAX);
}

static int visit_state(struct image *image, struct mount *mount)
{
    TRY(mount_visit(image, &mount));
    CHECK(mount);
    struct filesystem *filesystem = mount->filesystem;
    TRY(image_require(image, filesystem->ops->visit && !(image->loading && filesystem->is_loaded),
                      "mount"));
    visit_numbering(image, filesystem);
    filesystem->is_loaded |= image->loading;
    filesystem->vfs->being_visited = filesystem;
    int result = filesystem->ops->visit(image, filesystem);
    filesystem->vfs->being_visited = NULL;
    if (image->loading)
        forget_names(filesystem);
    return path_check(image, &(struct path){mount, mount->root}, result);
}

/* All that a read-only mount holds was put there by the command. */
static bool has_state(const struct image *image, struct mount *mount)
{
    struct filesystem *filesystem = mount->filesystem;
    return filesystem->ops->visit && filesystem_first_mount(image, filesystem) == mount &&
           (!(mount->flags & MOUNT_READ_ONLY) || filesystem->is_loaded) &&
           filesystem->ops->has_state(filesystem);
}

/* The bundle would put it back where it first was. */
static int check_in_place(struct image *image, const struct mount *mount)
{
    for (const struct dentry *at = mount->point.dentry; at; at = at->parent) {
        if (at->was_moved)
            return path_fail(image, &mount->point, -EOPNOTSUPP,
                             "it is a mount, and a directory above it has been renamed");
    }
    return 0;
}

int mounts_visit(struct image *image)
{
    struct vfs *vfs = image->root->tree->vfs;
    visit_numbering(image, vfs->pipes->filesystem);
    visit_numbering(image, vfs->sockets->filesystem);
    visit_numbering(image, vfs->anonymous->filesystem);
    VISIT(image, vfs->last_cookie);
    if (image->loading) {
        while (image_unsigned(image, 0, true))
            TRY(visit_state(image, NULL));
        return image->error;
    }
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        TRY(check_in_place(image, mount));
        if (has_state(image, mount) && image_unsigned(image, true, true))
            TRY(visit_state(image, mount));
    }
    image_unsigned(image, false, true);
    return image->error;
}

static int visit_directory(struct image *image, struct path *directory)
{
    if (!image->loading)
        return path_visit(image, directory);
    SCOPED_PATH(loaded);
    TRY(path_visit(image, &loaded));
    TRY(image_require(image, loaded.mount && inode_is_directory(path_inode(&loaded)), "directory"));
    path_replace(directory, &loaded);
    return 0;
}

static int describe_context(struct image *image, struct fs_context **context)
{
    if (image->loading && !(*context = fs_context_copy(image->root)))
        return -ENOMEM;
    VISIT_WITHIN(image, (*context)->umask, 0, ACCESSPERMS);
    TRY(visit_directory(image, &(*context)->root));
    return visit_directory(image, &(*context)->cwd);
}

DEFINE_VISIT(fs_context, describe_context, fs_context_take, fs_context_put);
