#include "sentry/vfs/vfs.h"

#include <linux/magic.h>
#include <stdio.h>

#include "sentry/vfs/dentry.h"
#include "sentry/vfs/open.h"

/* On Linux these numbers are never small, and netstat skips a socket whose number is. */
enum { PATHLESS_NUMBERS_START = 1000 };

static const struct filesystem_ops pipe_filesystem = {.name = "pipefs", .magic = PIPEFS_MAGIC};
static const struct filesystem_ops socket_filesystem = {.name = "sockfs", .magic = SOCKFS_MAGIC};
static const struct filesystem_ops anonymous_filesystem = {.name = "anon_inodefs",
                                                           .magic = ANON_INODE_FS_MAGIC};

static struct mount *create_internal_mount(struct vfs *vfs, const struct filesystem_ops *ops)
{
    struct filesystem *filesystem = NEW(struct filesystem);
    if (!filesystem)
        return NULL;
    filesystem_init(filesystem, vfs, ops);
    filesystem->last_number = PATHLESS_NUMBERS_START;
    struct mount *mount = mount_create(filesystem, ops->name, 0);
    filesystem_put(filesystem);
    return mount;
}

int vfs_init(struct vfs *vfs)
{
    vfs->pipes = create_internal_mount(vfs, &pipe_filesystem);
    vfs->sockets = create_internal_mount(vfs, &socket_filesystem);
    vfs->anonymous = create_internal_mount(vfs, &anonymous_filesystem);
    if (vfs->pipes && vfs->sockets && vfs->anonymous)
        return 0;
    vfs_destroy(vfs);
    return -ENOMEM;
}

void vfs_destroy(struct vfs *vfs)
{
    OWNED(mount) pipes = MOVE(vfs->pipes);
    OWNED(mount) sockets = MOVE(vfs->sockets);
    OWNED(mount) anonymous = MOVE(vfs->anonymous);
    OWNED(mount) memory = MOVE(vfs->memory);
}

void vfs_add_driver(struct vfs *vfs, struct device_driver *driver)
{
    list_append(&vfs->drivers, &driver->link);
}

static const struct inode_ops pathless_ops = {.change = inode_apply_change};

bool inode_is_pathless(const struct inode *inode)
{
    return inode->ops == &pathless_ops;
}

struct inode *inode_create_pathless(struct mount *mount, uint32_t mode)
{
    struct inode *inode = NEW(struct inode);
    if (!inode)
        return NULL;
    inode_init(inode, mount->filesystem, &pathless_ops, mode,
               filesystem_next_number(mount->filesystem));
    if (caller_current()) {
        inode->attributes.user = credentials_current()->user.filesystem;
        inode->attributes.group = credentials_current()->group.filesystem;
    }
    return inode;
}

static int create_labelled(struct mount *mount, struct inode *inode, const char *label,
                           const struct file_ops *ops, void *data, uint32_t flags,
                           struct file **file)
{
    OWNED(dentry) dentry = dentry_create(NULL, bytes_of_string(label), inode);
    struct file *created =
        dentry ? file_create(&(struct path){mount, dentry}, flags & ~O_CLOEXEC) : NULL;
    if (!created)
        return -ENOMEM;
    created->ops = ops;
    created->data = data;
    created->is_open = true;
    *file = created;
    return 0;
}

int file_create_anonymous(struct vfs *vfs, const char *name, const struct file_ops *ops, void *data,
                          uint32_t flags, struct file **file)
{
    OWNED(inode) inode = inode_create_pathless(vfs->anonymous, S_IRUSR | S_IWUSR);
    if (!inode)
        return -ENOMEM;
    char label[64];
    (void)snprintf(label, sizeof(label), "anon_inode:%s", name);
    return create_labelled(vfs->anonymous, inode, label, ops, data, flags, file);
}

int file_create_pathless(struct mount *mount, struct inode *inode, const struct file_ops *ops,
                         void *data, uint32_t flags, struct file **file)
{
    char label[DENTRY_INLINE_NAME];
    (void)snprintf(label, sizeof(label), "%s:[%lu]",
                   S_ISSOCK(inode->attributes.mode) ? "socket" : "pipe", inode->attributes.number);
    return create_labelled(mount, inode, label, ops, data, flags, file);
}

int file_open_unlinked(struct mount *mount, struct inode *inode, struct bytes name, uint32_t flags,
                       struct file **file)
{
    SCOPED_TEXT(label);
    text_printf(&label, "/%.*s (deleted)", (int)name.length, name.data);
    OWNED(dentry) dentry = label.failed ? NULL : dentry_create(NULL, text_bytes(&label), inode);
    if (!dentry)
        return -ENOMEM;
    TRY(file_open_unchecked(&(struct path){mount, dentry}, flags, file));
    /* A memfd can be executed while its first descriptor is open. */
    inode->writers -= (*file)->counts_as_writer;
    (*file)->counts_as_writer = false;
    return 0;
}
