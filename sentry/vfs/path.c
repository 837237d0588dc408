#include "sentry/vfs/path.h"

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/mount.h"

struct path path_take(const struct path *path)
{
    return (struct path){mount_take(path->mount), dentry_take(path->dentry)};
}

void path_put(struct path *path)
{
    if (!path->mount)
        return;
    dentry_put(MOVE(path->dentry));
    mount_put(MOVE(path->mount));
}

void path_replace(struct path *path, const struct path *value)
{
    SCOPED_PATH(old);
    old = *path;
    *path = path_take(value);
}

bool path_leave_mounts(struct path *borrowed, const struct path *root)
{
    while (!root || !path_equal(borrowed, root)) {
        if (borrowed->dentry != borrowed->mount->root)
            return borrowed->dentry->parent;
        if (!borrowed->mount->point.mount)
            return false;
        *borrowed = borrowed->mount->point;
    }
    return false;
}

bool path_is_under(const struct path *path, const struct path *root)
{
    struct path at = *path;
    while (path_leave_mounts(&at, root))
        at.dentry = at.dentry->parent;
    return !root || path_equal(&at, root);
}

static void reverse(struct span span)
{
    for (size_t index = 0; index < span.length / 2; index++) {
        uint8_t byte = span.data[index];
        span.data[index] = span.data[span.length - 1 - index];
        span.data[span.length - 1 - index] = byte;
    }
}

static void reverse_from(struct text *text, size_t start)
{
    reverse(span_after(span_make(text->data, text->length), start));
}

/* Names are met from the last to the first, so the text is built backwards. */
void path_append_names(const struct path *path, const struct path *root, struct text *text)
{
    size_t start = text->length;
    for (struct path at = *path; path_leave_mounts(&at, root); at.dentry = at.dentry->parent) {
        size_t name_start = text->length;
        text_append(text, at.dentry->name);
        reverse_from(text, name_start);
        text_append(text, bytes_of_string("/"));
    }
    if (text->length == start)
        text_append(text, bytes_of_string("/"));
    reverse_from(text, start);
}

bool path_describe(const struct path *path, const struct path *root, struct text *text)
{
    if (!path->dentry->parent && path->dentry->name.length > 0) {
        text_append(text, path->dentry->name);
        return false;
    }
    path_append_names(path, root, text);
    if (dentry_is_deleted(path->dentry))
        text_append(text, bytes_of_string(" (deleted)"));
    return path_is_under(path, root);
}

int path_check_writable(const struct path *path)
{
    return path->mount->flags & MOUNT_READ_ONLY ? -EROFS : 0;
}

int path_permission(const struct path *path, uint32_t access)
{
    struct inode *inode = path_inode(path);
    TRY(inode_permission(inode, access));
    bool is_stored =
        inode_is_regular(inode) || inode_is_directory(inode) || inode_is_symlink(inode);
    return (access & MAY_WRITE) && is_stored ? path_check_writable(path) : 0;
}
