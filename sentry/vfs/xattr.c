#include "sentry/vfs/xattr.h"

#include "platform/base/codec.h"
#include "sentry/vfs/notify.h"

static bool has_prefix(struct bytes name, const char *prefix)
{
    return bytes_equal_string(bytes_up_to(name, strlen(prefix)), prefix);
}

static int check_user_access(struct inode *inode, uint32_t access)
{
    if (!inode_is_regular(inode) && !inode_is_directory(inode))
        return access == MAY_WRITE ? -EPERM : -ENODATA;
    if (access == MAY_WRITE && inode_is_directory(inode) && (inode->attributes.mode & S_ISVTX) &&
        !inode_is_callers(inode))
        return -EPERM;
    return inode_permission(inode, access);
}

/* Access control lists are not enforced, so the system namespace is not offered. */
static int check_access(const struct path *path, const char *text, uint32_t access)
{
    struct bytes name = bytes_of_string(text);
    bool writes = access == MAY_WRITE;
    if (writes)
        TRY(path_check_writable(path));
    if (has_prefix(name, "user.")) {
        TRY(check_user_access(path_inode(path), access));
    } else if (has_prefix(name, "trusted.")) {
        if (!caller_capable(CAP_SYS_ADMIN))
            return writes ? -EPERM : -ENODATA;
    } else if (has_prefix(name, "security.")) {
        bool is_capability = bytes_equal_string(name, XATTR_CAPABILITIES);
        if (writes && !caller_capable(is_capability ? CAP_SETFCAP : CAP_SYS_ADMIN))
            return -EPERM;
    } else {
        return -EOPNOTSUPP;
    }
    return bytes_find(name, '.') == name.length - 1 ? -EINVAL : 0;
}

int64_t xattr_get(const struct path *path, const char *name, struct span to)
{
    struct inode *inode = path_inode(path);
    TRY(check_access(path, name, MAY_READ));
    return inode->ops->get_xattr ? inode->ops->get_xattr(inode, name, to) : -EOPNOTSUPP;
}

static bool is_listed(struct bytes name)
{
    return has_prefix(name, "user.") || has_prefix(name, "security.") ||
           (has_prefix(name, "trusted.") && caller_capable(CAP_SYS_ADMIN));
}

int64_t xattr_list(const struct path *path, struct span to)
{
    struct inode *inode = path_inode(path);
    if (!inode->ops->list_xattrs)
        return 0;
    int64_t length = TRY(inode->ops->list_xattrs(inode, to));
    struct bytes rest = bytes_slice(span_bytes(to), 0, (size_t)length);
    size_t kept = 0;
    while (rest.length > 0) {
        struct bytes name = bytes_up_to(rest, bytes_find(rest, '\0') + 1);
        rest = bytes_after(rest, name.length);
        if (is_listed(name))
            kept += span_copy(span_after(to, kept), name);
    }
    return (int64_t)kept;
}

/* The first revision can still be executed, but no longer stored. */
static bool is_capability_set(struct bytes value)
{
    struct reader reader = reader_make(value);
    uint32_t revision = read_u32(&reader) & ~(uint32_t)VFS_CAP_FLAGS_EFFECTIVE;
    return (revision == VFS_CAP_REVISION_2 && value.length == XATTR_CAPS_SZ_2) ||
           (revision == VFS_CAP_REVISION_3 && value.length == XATTR_CAPS_SZ_3);
}

int xattr_set(const struct path *path, const char *name, struct bytes value, int flags)
{
    struct inode *inode = path_inode(path);
    bool gives_capabilities = strcmp(name, XATTR_CAPABILITIES) == 0;
    if (gives_capabilities && value.length > 0 && !is_capability_set(value))
        return -EINVAL;
    TRY(check_access(path, name, MAY_WRITE));
    TRY(inode->ops->set_xattr ? inode->ops->set_xattr(inode, name, value, flags) : -EOPNOTSUPP);
    inode->given_capabilities |= gives_capabilities;
    notify_dentry(path->dentry, IN_ATTRIB);
    return 0;
}

int xattr_remove(const struct path *path, const char *name)
{
    struct inode *inode = path_inode(path);
    TRY(check_access(path, name, MAY_WRITE));
    TRY(inode->ops->remove_xattr ? inode->ops->remove_xattr(inode, name) : -EOPNOTSUPP);
    notify_dentry(path->dentry, IN_ATTRIB);
    return 0;
}
