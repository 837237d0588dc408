/* One node in a checkpoint. A directory's entries follow later, so that nothing recurses. */
#include "abi/linux/memfd.h"
#include "sentry/fs/tmpfs/image.h"

enum home { IN_VISITED_TREE, IN_MEMORY, ON_MOUNT };

enum {
    ALL_SEALS = F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_FUTURE_WRITE |
                LINUX_SEAL_EXEC,
};

#define NUMBER_MAX (UINT64_C(1) << 62)

int tmpfs_visit_home(struct image *image, struct inode *inode, struct filesystem **home)
{
    struct vfs *vfs = image->root->tree->vfs;
    bool is_in_tree = inode && inode->filesystem == vfs->being_visited;
    struct mount *mount =
        inode && !is_in_tree ? filesystem_first_mount(image, inode->filesystem) : NULL;
    enum home where = is_in_tree ? IN_VISITED_TREE : mount ? ON_MOUNT : IN_MEMORY;
    VISIT_WITHIN(image, where, IN_VISITED_TREE, ON_MOUNT);
    if (where == ON_MOUNT)
        TRY(mount_visit(image, &mount));
    if (where == IN_MEMORY) {
        TRY(tmpfs_ensure_memory_mount(vfs));
        mount = vfs->memory;
    }
    *home = mount ? mount->filesystem : vfs->being_visited;
    return image_require(image, *home && (*home)->ops->usage == tmpfs_usage, "tmpfs");
}

/* A mapping that can write may be older than a seal that forbids a new one. */
static int visit_seals(struct image *image, void *object)
{
    struct contents *contents = object;
    uint32_t seals = (uint32_t)image_unsigned(image, contents->seals, ALL_SEALS);
    if (!image->loading)
        return image->error;
    contents->seals = 0;
    return contents_seal(contents, seals);
}

/* The host does not tell which pages fallocate gave, so they are known only if they fill the file.
 */
static int visit_reserved_pages(struct image *image, struct node *node)
{
    struct contents *contents = &node->contents;
    uint64_t count = image_unsigned(image, contents->page_count, INT64_MAX / PAGE_BYTES);
    if (!image->loading || count <= contents->page_count ||
        count * PAGE_BYTES < (uint64_t)contents->size)
        return image->error;
    TRY(contents_reserve(contents, 0, (int64_t)(count * PAGE_BYTES)));
    tmpfs_publish_size(node);
    return 0;
}

static int visit_contents(struct image *image, struct inode *inode)
{
    struct node *node = node_of(inode);
    TRY(image->loading
            ? inode->ops->change(inode, &(struct attribute_change){.fields = CHANGE_SIZE})
            : inode_refresh(inode));
    TRY(inode_visit_contents(image, inode));
    TRY(visit_reserved_pages(image, node));
    bool has_seals = node->contents.seals != F_SEAL_SEAL;
    return VISIT(image, has_seals) ? image_defer_to_end(image, visit_seals, &node->contents)
                                   : image->error;
}

int tmpfs_visit_body(struct image *image, struct inode *inode, bool with_contents)
{
    if (with_contents && inode_is_regular(inode))
        TRY(visit_contents(image, inode));
    TRY(tmpfs_visit_xattrs(image, inode));
    VISIT(image, inode->linkable);
    VISIT(image, inode->given_capabilities);
    return inode_visit_attributes(image, inode);
}

static int obtain_node(struct filesystem *home, const struct creation *creation,
                       struct inode **inode)
{
    struct inode *present = MOVE(tmpfs_of(home)->present);
    if (present && (present->attributes.mode & S_IFMT) == creation->mode &&
        !S_ISLNK(creation->mode) && present->attributes.device == creation->device) {
        *inode = inode_take(present);
        return 0;
    }
    TRY(node_create(home, creation, inode));
    if (S_ISDIR(creation->mode)) {
        (*inode)->ops = home->root->inode->ops;
        (*inode)->removed = true; /* until an entry names it */
    }
    if (home->vfs->memory && home == home->vfs->memory->filesystem)
        node_of(*inode)->contents.payer = budget_current();
    return 0;
}

int tmpfs_describe_node(struct image *image, struct filesystem *home, struct inode **inode)
{
    SCOPED_TEXT(target);
    struct creation creation;
    TRY(inode_visit_creation(image, *inode, &creation, &target));
    if (!*inode)
        TRY(obtain_node(home, &creation, inode));
    TRY(tmpfs_visit_body(image, *inode, true));
    if (image->loading && (*inode)->attributes.number <= NUMBER_MAX)
        home->last_number = MAX(home->last_number, (*inode)->attributes.number);
    return 0;
}

static int describe_node(struct image *image, struct inode **inode)
{
    struct filesystem *home = NULL;
    TRY(tmpfs_visit_home(image, *inode, &home));
    TRY(tmpfs_check(image, home, tmpfs_describe_node(image, home, inode)));
    /* A folder that shows the host's files is the overlay's to describe, and to check. */
    bool shows_host = *inode && inode_is_directory(*inode) && node_of(*inode)->origin;
    return image_require(image, !shows_host, "folder");
}

int tmpfs_check(struct image *image, struct filesystem *home, int result)
{
    struct mount *mount = result < 0 ? filesystem_first_mount(image, home) : NULL;
    if (mount)
        return path_check(image, &(struct path){mount, mount->root}, result);
    return image_check(image, result, "cannot %s a file in shared memory",
                       image->loading ? "restore" : "save");
}

const struct inode_kind tmpfs_node_kind = {.name = "tmpfs", .describe = describe_node};
