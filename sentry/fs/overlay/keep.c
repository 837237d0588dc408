/* Copying up: first a node's place in the tree, later its bytes and extended attributes. */
#include <linux/limits.h>
#include <unistd.h>

#include "sentry/fs/bounce.h"
#include "sentry/fs/overlay/origin.h"

bool has_whiteout(struct inode *directory, struct bytes name)
{
    struct origin *origin = origin_of(directory);
    if (!origin || list_is_empty(&origin->whiteouts))
        return false;
    TABLE_FOR_EACH_MATCH (struct whiteout, whiteout, &origin->whiteouts_by_name,
                          table_hash(0, name), name_link) {
        if (bytes_equal(bytes_make(whiteout->name, whiteout->length), name))
            return true;
    }
    return false;
}

static struct whiteout *create_whiteout(struct bytes name)
{
    struct whiteout *whiteout = heap_allocate(1, sizeof(*whiteout) + name.length);
    if (whiteout)
        whiteout->length = span_copy(span_make(whiteout->name, name.length), name);
    return whiteout;
}

static void insert_whiteout(struct origin *origin, struct whiteout *whiteout)
{
    table_insert(&origin->whiteouts_by_name, &whiteout->name_link,
                 table_hash(0, bytes_make(whiteout->name, whiteout->length)));
    list_append(&origin->whiteouts, &whiteout->link);
}

int add_whiteout(struct inode *directory, struct bytes name)
{
    if (has_whiteout(directory, name))
        return 0;
    struct whiteout *whiteout = create_whiteout(name);
    if (!whiteout)
        return -ENOSPC;
    insert_whiteout(origin_of(directory), whiteout);
    return 0;
}

void free_whiteouts(struct origin *origin)
{
    LIST_FOR_EACH (struct whiteout, whiteout, &origin->whiteouts, link) {
        table_remove(&origin->whiteouts_by_name, &whiteout->name_link);
        list_remove(&whiteout->link);
        heap_free(whiteout);
    }
}

static bool is_kept(struct inode *inode)
{
    return !origin_of(inode) || origin_of(inode)->kept;
}

/* If the host later moves the lower file, that name is another file's. Hard links stay one. */
static void mark_kept(struct inode *inode)
{
    struct origin *origin = origin_of(inode);
    if (is_kept(inode))
        return;
    origin->kept = true;
    if (inode_is_directory(inode) || inode->attributes.links <= 1) {
        origin_forget_identity(origin);
        return;
    }
    inode_take(inode);
    list_append(&overlay_of(inode->filesystem)->linked, &origin->linked_link);
}

void release_if_unlinked(struct inode *inode)
{
    struct origin *origin = origin_of(inode);
    if (!origin || inode->attributes.links > 0 || !list_is_linked(&origin->linked_link))
        return;
    origin_forget_identity(origin);
    list_remove(&origin->linked_link);
    inode_put(inode);
}

int keep_name(struct inode *directory, struct bytes name, struct inode *inode)
{
    struct inode *own = tmpfs_entry(directory, name);
    if (own || !origin_of(directory) || has_whiteout(directory, name))
        return own == inode ? 0 : -ENOENT;
    if (inode_is_directory(inode) && is_kept(inode))
        return -EBUSY; /* the host shows it under two names, and the other has it */
    AUTO_FREE struct whiteout *whiteout = create_whiteout(name);
    if (!whiteout)
        return -ENOSPC;
    struct attributes of_directory = directory->attributes;
    struct attributes of_inode = inode->attributes;
    TRY(tmpfs_link(directory, name, inode));
    directory->attributes = of_directory;
    inode->attributes = of_inode;
    inode->attributes.links = MAX(of_inode.links, 1U);
    insert_whiteout(origin_of(directory), MOVE(whiteout));
    mark_kept(inode);
    return 0;
}

/* From the top down, so that a failure leaves nothing kept below a folder that is not. */
static int keep_path(const struct dentry *dentry)
{
    for (const struct dentry *highest = NULL; highest != dentry;) {
        for (highest = dentry; highest->hashed && !is_kept(highest->parent->inode);)
            highest = highest->parent;
        int result = highest->parent && highest->hashed
                         ? keep_name(highest->parent->inode, highest->name, highest->inode)
                         : -ENOENT;
        if (result == -ENOSPC)
            return result;
        mark_kept(highest->inode);
    }
    return 0;
}

int keep_node(struct inode *inode)
{
    if (is_kept(inode))
        return 0;
    LIST_FOR_EACH (struct dentry, dentry, &inode->names, inode_link)
        TRY(keep_path(dentry));
    mark_kept(inode);
    return 0;
}

/* Holes stay holes. */
static int copy_data(struct file *from, struct contents *to, int64_t size)
{
    BOUNCE_BUFFER(buffer);
    for (int64_t offset = 0; offset < size;) {
        int64_t data = file_seek(from, offset, SEEK_DATA);
        if (data == -ENXIO || data >= size)
            break;
        offset = TRY(data);
        int64_t count =
            TRY(file_read_at(from, span_up_to(buffer, (size_t)(size - offset)), offset));
        if (count == 0)
            break;
        if (TRY(contents_write(to, span_bytes(span_up_to(buffer, (size_t)count)), offset)) < count)
            return -ENOSPC;
        offset += count;
    }
    return contents_resize(to, size);
}

static int fill_contents(struct origin *origin, int64_t most)
{
    if (most == 0)
        return 0;
    OWNED(file) from = NULL;
    TRY(lower_open(overlay_of(origin->node->inode.filesystem), origin->lower, &from));
    int64_t size = TRY(file_seek(from, 0, SEEK_END));
    return copy_data(from, &origin->node->contents, MIN(size, most));
}

int copy_contents_up(struct inode *inode, int64_t most)
{
    if (!reads_through(inode))
        return 0;
    TRY(keep_node(inode));
    struct node *node = node_of(inode);
    SCOPED_LOCK(&node->writing);
    if (node->origin->has_contents)
        return 0;
    int result = fill_contents(node->origin, most);
    if (result < 0) {
        contents_free(&node->contents);
        node->contents.size = 0;
        return result;
    }
    node->origin->has_contents = true;
    tmpfs_publish_size(node);
    return 0;
}

/* One that the Gofer may not read is left behind. */
static int copy_xattrs(struct inode *lower, struct inode *inode, struct bytes names)
{
    AUTO_FREE uint8_t *value = names.length ? NEW_ARRAY(uint8_t, XATTR_SIZE_MAX) : NULL;
    if (names.length && !value)
        return -ENOSPC;
    for (size_t end; (end = bytes_find(names, '\0')) < names.length;
         names = bytes_after(names, end + 1)) {
        const char *name = (const char *)names.data;
        int64_t length = lower->ops->get_xattr(lower, name, span_make(value, XATTR_SIZE_MAX));
        if (length != -ENODATA && length != -EACCES && length != -EOPNOTSUPP)
            TRY(tmpfs_set_xattr(inode, name, bytes_make(value, (size_t)TRY(length)), 0));
    }
    return 0;
}

int copy_xattrs_up(struct inode *inode)
{
    struct origin *origin = origin_of(inode);
    if (!origin || origin->has_xattrs)
        return 0;
    TRY(keep_node(inode));
    SCOPED_LOCK(&origin->node->writing);
    if (origin->has_xattrs)
        return 0;
    BOUNCE_BUFFER(names);
    int64_t length = TRY(inode->ops->list_xattrs(inode, names));
    TRY(copy_xattrs(origin->lower->inode, inode, span_bytes(span_up_to(names, (size_t)length))));
    origin->has_xattrs = true;
    return 0;
}
