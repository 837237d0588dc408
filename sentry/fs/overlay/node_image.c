/* The overlay in a checkpoint: a tmpfs whose nodes may name an origin, which stays on the host. */
#include "sentry/fs/overlay/baseline.h"
#include "sentry/fs/tmpfs/image.h"

/* What a node is beyond a tmpfs's. */
struct standing {
    bool has_contents, has_xattrs, altered;
    bool has_other_names;
    uint32_t links;
};

static struct path lower_root(const struct overlay *overlay)
{
    return (struct path){overlay->lower, overlay->lower->root};
}

/* Otherwise the host has removed the origin, and the node is saved with its bytes. */
static bool has_lasting_origin(struct image *image, struct inode *inode)
{
    if (!origin_of(inode))
        return false;
    struct overlay *overlay = overlay_of(inode->filesystem);
    struct path root = lower_root(overlay);
    return path_is_reachable(image, &(struct path){overlay->lower, origin_of(inode)->lower}, &root);
}

/* Under another name, such an origin would show what a mount is there to hide. */
static bool meets_mount(const struct image *image, const struct overlay *overlay,
                        const struct dentry *lower)
{
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        struct dentry *point = mount->point.dentry;
        if (!point || point->filesystem != &overlay->tmpfs.filesystem || point == mount->root)
            continue;
        const struct origin *hidden = origin_of(point->inode);
        if (hidden &&
            (dentry_is_within(lower, hidden->lower) || dentry_is_within(hidden->lower, lower)))
            return true;
    }
    return false;
}

static int obtain_node(struct image *image, struct overlay *overlay, const struct path *lower,
                       bool has_other_names, struct inode **inode)
{
    struct inode *present = MOVE(overlay->tmpfs.present);
    if (present && origin_of(present) && origin_of(present)->lower->inode == path_inode(lower)) {
        *inode = inode_take(present);
        return 0;
    }
    if (meets_mount(image, overlay, lower->dentry))
        return path_fail(image, lower, -EBUSY,
                         "the image has changes to it, and a mount of the bundle is in the way");
    TRY(origin_create_kept(overlay, lower->dentry, has_other_names, inode));
    (*inode)->removed = inode_is_directory(*inode); /* until an entry names it */
    return 0;
}

static void visit_standing(struct image *image, struct inode *inode, struct standing *standing)
{
    const struct origin *origin = inode ? origin_of(inode) : NULL;
    if (origin)
        *standing =
            (struct standing){origin->has_contents, origin->has_xattrs, origin->altered,
                              list_is_linked(&origin->linked_link), inode->attributes.links};
    VISIT(image, standing->has_contents);
    VISIT(image, standing->has_xattrs);
    VISIT(image, standing->altered);
    VISIT(image, standing->has_other_names);
    VISIT(image, standing->links);
}

static int save_whiteouts(struct image *image, const struct origin *origin)
{
    image_count(image, origin->whiteouts.length, SIZE_MAX);
    LIST_FOR_EACH (struct whiteout, whiteout, &origin->whiteouts, link) {
        struct entry_name name = {.bytes = bytes_make(whiteout->name, whiteout->length)};
        TRY(entry_name_visit(image, &name));
    }
    return image->error;
}

static int load_whiteouts(struct image *image, struct inode *inode)
{
    size_t most = origin_of(inode) && inode_is_directory(inode) ? SIZE_MAX : 0;
    for (size_t left = image_count(image, 0, most); left > 0; left--) {
        struct entry_name name = {0};
        TRY(entry_name_visit(image, &name));
        TRY(add_whiteout(inode, name.bytes));
    }
    return image->error;
}

/* A file whose bytes are all here does without an origin that has gone. */
static int load_with_origin(struct image *image, struct overlay *overlay,
                            const struct standing *standing, struct inode **inode)
{
    struct path root = lower_root(overlay);
    SCOPED_PATH(lower);
    TRY(path_visit_under(image, &root, &lower, standing->has_contents));
    if (!lower.mount) {
        TRY(node_create(&overlay->tmpfs.filesystem, &(struct creation){.mode = S_IFREG}, inode));
        TRY(tmpfs_visit_body(image, *inode, true));
        (*inode)->attributes.number = filesystem_next_number(&overlay->tmpfs.filesystem);
        return 0;
    }
    TRY(image_require(image, !standing->has_contents || inode_is_regular(path_inode(&lower)),
                      "copy of a file"));
    TRY(obtain_node(image, overlay, &lower, standing->has_other_names, inode));
    struct origin *origin = origin_of(*inode);
    origin->has_contents |= standing->has_contents;
    origin->has_xattrs = standing->has_xattrs;
    origin->altered = standing->altered;
    TRY(tmpfs_visit_body(image, *inode, standing->has_contents));
    (*inode)->attributes.links = standing->links;
    (*inode)->attributes.number = path_inode(&lower)->attributes.number;
    return 0;
}

static int describe_with_origin(struct image *image, struct overlay *overlay, struct inode **inode)
{
    struct standing standing = {0};
    visit_standing(image, *inode, &standing);
    if (!*inode) {
        TRY(load_with_origin(image, overlay, &standing, inode));
        return load_whiteouts(image, *inode);
    }
    struct path root = lower_root(overlay);
    struct path lower = {root.mount, origin_of(*inode)->lower};
    TRY(path_visit_under(image, &root, &lower, false));
    TRY(tmpfs_visit_body(image, *inode, standing.has_contents));
    return save_whiteouts(image, origin_of(*inode));
}

static int describe_node(struct image *image, struct inode **inode)
{
    struct filesystem *home = NULL;
    TRY(tmpfs_visit_home(image, *inode, &home));
    TRY(image_require(image, filesystem_is_overlay(home), "overlay"));
    bool has_origin = *inode && has_lasting_origin(image, *inode);
    if (*inode && !has_origin && origin_of(*inode) && !origin_of(*inode)->kept)
        TRY(inode_check_unwatched(image, *inode));
    TRY(tmpfs_check(image, home,
                    VISIT(image, has_origin) ? describe_with_origin(image, overlay_of(home), inode)
                                             : tmpfs_describe_node(image, home, inode)));
    return origin_defer_check(image, *inode);
}

static bool is_left_on_host(struct image *image, struct inode *inode)
{
    return reads_through(inode) && has_lasting_origin(image, inode);
}

/* A mapping that is older than the copy goes on showing the lower file. */
static bool has_left(struct inode *inode, const struct host_file *mapped)
{
    const struct contents *contents = &node_of(inode)->contents;
    return origin_of(inode) && !reads_through(inode) && mapped != contents->host &&
           mapped != contents->read_only;
}

static int open_former(struct image *image, struct inode *inode, struct file **former)
{
    if (!has_lasting_origin(image, inode))
        return -ENOENT;
    TRY(origin_check_access(image, inode, MAY_EXECUTE)); /* which the right to read gives too */
    return lower_open(overlay_of(inode->filesystem), origin_of(inode)->lower, former);
}

const struct inode_kind overlay_node_kind = {"overlay", describe_node, is_left_on_host, has_left,
                                             open_former};

/* As entries of their folders, no image can take them away. */
static int keep_mount_points(const struct image *image, const struct filesystem *filesystem)
{
    LIST_FOR_EACH (struct mount, mount, &image->root->tree->mounts, tree_link) {
        if (mount->filesystem == filesystem)
            TRY(keep_node(mount->root->inode));
        if (mount->point.dentry && mount->point.dentry->filesystem == filesystem)
            TRY(keep_node(mount->point.dentry->inode));
    }
    return 0;
}

/* These may have no entry here, and show only under their other lower names. */
static int visit_linked(struct image *image, struct overlay *overlay)
{
    const struct list_link *link = overlay->linked.first;
    for (size_t left = image_count(image, overlay->linked.length, SIZE_MAX); left > 0; left--) {
        OWNED(inode) inode = NULL;
        if (!image->loading) {
            inode = inode_take(&LINK_OWNER(link, struct origin, linked_link)->node->inode);
            link = link->next;
        }
        TRY(inode_visit(image, &inode));
    }
    return image->error;
}

static int visit_baseline(struct image *image, struct overlay *overlay)
{
    SCOPED_TEXT(records);
    if (!image->loading &&
        (overlay_record_baseline(overlay, &records) == -ENOMEM || records.failed))
        return -ENOMEM;
    struct bytes bytes = text_bytes(&records);
    image_bytes(image, &bytes, SIZE_MAX, &overlay->baseline);
    return image->error;
}

int overlay_visit(struct image *image, struct filesystem *filesystem)
{
    if (image->loading)
        TRY(keep_mount_points(image, filesystem));
    TRY(tmpfs_visit_tree(image, filesystem));
    TRY(visit_linked(image, overlay_of(filesystem)));
    return visit_baseline(image, overlay_of(filesystem));
}
