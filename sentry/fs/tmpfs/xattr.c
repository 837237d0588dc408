#include <sys/xattr.h>

#include "sentry/fs/tmpfs/image.h"
#include "sentry/vfs/xattr.h"

/* Bounds the search for a name. */
enum { XATTRS_PER_NODE_MAX = 4096 };

struct xattr {
    struct list_link link;
    struct bytes name; /* with its terminator */
    struct bytes value;
    uint8_t storage[];
};

static struct bytes terminated(const char *name)
{
    return bytes_make(name, strlen(name) + 1);
}

static struct xattr *find_xattr(struct inode *inode, const char *name)
{
    struct bytes wanted = terminated(name);
    LIST_FOR_EACH (struct xattr, xattr, &node_of(inode)->xattrs, link) {
        if (bytes_equal(xattr->name, wanted))
            return xattr;
    }
    return NULL;
}

static struct xattr *xattr_create(struct bytes name, struct bytes value)
{
    size_t length = name.length + value.length;
    struct xattr *xattr = heap_allocate(1, sizeof(*xattr) + length);
    if (!xattr)
        return NULL;
    struct writer writer = writer_make(span_make(xattr->storage, length));
    write_bytes(&writer, name);
    write_bytes(&writer, value);
    xattr->name = bytes_up_to(writer_bytes(&writer), name.length);
    xattr->value = bytes_after(writer_bytes(&writer), name.length);
    return xattr;
}

static void xattr_free(struct xattr *xattr)
{
    list_remove(&xattr->link);
    heap_free(xattr);
}

int64_t tmpfs_get_xattr(struct inode *inode, const char *name, struct span to)
{
    struct xattr *xattr = find_xattr(inode, name);
    if (!xattr)
        return -ENODATA;
    return xattr->value.length > to.length ? -ERANGE : (int64_t)span_copy(to, xattr->value);
}

int64_t tmpfs_list_xattrs(struct inode *inode, struct span to)
{
    struct writer writer = writer_make(to);
    LIST_FOR_EACH (struct xattr, xattr, &node_of(inode)->xattrs, link)
        write_bytes(&writer, xattr->name);
    return writer.failed ? -ERANGE : (int64_t)writer.used;
}

int tmpfs_set_xattr(struct inode *inode, const char *name, struct bytes value, int flags)
{
    struct list *xattrs = &node_of(inode)->xattrs;
    struct xattr *old = find_xattr(inode, name);
    if (flags & (old ? XATTR_CREATE : XATTR_REPLACE))
        return old ? -EEXIST : -ENODATA;
    if (!old && xattrs->length >= XATTRS_PER_NODE_MAX)
        return -ENOSPC;
    struct xattr *xattr = xattr_create(terminated(name), value);
    if (!xattr)
        return -ENOSPC;
    if (old)
        xattr_free(old);
    list_append(xattrs, &xattr->link);
    inode_mark_changed(inode);
    return 0;
}

int tmpfs_remove_xattr(struct inode *inode, const char *name)
{
    struct xattr *xattr = find_xattr(inode, name);
    if (!xattr)
        return -ENODATA;
    xattr_free(xattr);
    inode_mark_changed(inode);
    return 0;
}

void tmpfs_free_xattrs(struct node *node)
{
    LIST_FOR_EACH (struct xattr, xattr, &node->xattrs, link)
        xattr_free(xattr);
}

static int visit_xattr(struct image *image, struct inode *inode, const struct xattr *saved)
{
    char name[LINUX_XATTR_NAME_MAX + 1] = "";
    SCOPED_TEXT(storage);
    struct bytes value = saved ? saved->value : (struct bytes){0};
    if (saved)
        span_copy(SPAN_OF(name), saved->name);
    image_string(image, SPAN_OF(name));
    image_bytes(image, &value, LINUX_XATTR_SIZE_MAX, &storage);
    return saved || image->error ? image->error : tmpfs_set_xattr(inode, name, value, 0);
}

int tmpfs_visit_xattrs(struct image *image, struct inode *inode)
{
    struct list *xattrs = &node_of(inode)->xattrs;
    size_t count = image_count(image, xattrs->length, XATTRS_PER_NODE_MAX);
    for (; image->loading && count > 0; count--)
        TRY(visit_xattr(image, inode, NULL));
    for (const struct list_link *link = xattrs->first; count > 0; count--, link = link->next)
        TRY(visit_xattr(image, inode, LINK_OWNER(link, struct xattr, link)));
    return image->error;
}
