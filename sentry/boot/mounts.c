#include "sentry/boot/mounts.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mount.h>

#include "abi/wire/ninep.h"
#include "platform/base/log.h"
#include "sentry/boot/copy_up.h"
#include "sentry/boot/filesystems.h"
#include "sentry/boot/overlays.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/gofer/gofer.h"
#include "sentry/vfs/change.h"
#include "sentry/vfs/names.h"
#include "sentry/vfs/open.h"

/* The containers of a sandbox cache their files in one table of descriptors. */
enum { MEMBERS_EXPECTED = 16 };

static void gofer_lost(void *container)
{
    log_debug("the Gofer was lost");
    container_kill(container);
}

static int connect_gofer(struct container *container, struct request *request, struct gofer **gofer)
{
    int channels[NINEP_CHANNELS];
    for (size_t index = 0; index < NINEP_CHANNELS; index++)
        channels[index] = TRY(request_take_descriptor(request));
    uint64_t descriptors = container->sandbox->descriptor_limit;
    struct gofer_options options = {
        .channels = channels,
        .channel_count = NINEP_CHANNELS,
        .descriptor_limit = container->is_member ? descriptors / MEMBERS_EXPECTED : descriptors,
        .lost = gofer_lost,
        .argument = container};
    return request_check(request, gofer_connect(&options, gofer), "cannot reach the Gofer");
}

static int resolve(struct fs_context *fs, const char *text, struct path *path)
{
    struct pathname name = pathname_make(fs, text);
    return path_resolve(&name, WALK_FOLLOW, path);
}

static int create_missing(struct fs_context *fs, const char *text, uint32_t mode)
{
    struct pathname name = pathname_make(fs, text);
    int result = name_create(&name, mode, 0, NULL);
    return result == -EEXIST ? 0 : result;
}

static int create_parents(struct fs_context *fs, const char *text)
{
    for (const char *slash = strchr(&text[1], '/'); slash; slash = strchr(&slash[1], '/')) {
        char parent[PATH_MAX];
        if (!span_copy_string(SPAN_OF(parent), bytes_make(text, slash - text)))
            return -ENAMETOOLONG;
        TRY(create_missing(fs, parent, S_IFDIR | 0755));
    }
    return 0;
}

int ensure_path(struct fs_context *fs, const char *text, bool is_directory, struct path *path)
{
    int result = resolve(fs, text, path);
    if (result != -ENOENT)
        return result;
    TRY(create_parents(fs, text));
    TRY(create_missing(fs, text, is_directory ? S_IFDIR | 0755 : S_IFREG | 0644));
    return resolve(fs, text, path);
}

static uint32_t mount_flags_of(uint32_t flags)
{
    return (flags & MS_RDONLY ? MOUNT_READ_ONLY : 0) | (flags & MS_NOSUID ? MOUNT_NO_SETUID : 0) |
           (flags & MS_NODEV ? MOUNT_NO_DEVICES : 0) | (flags & MS_NOEXEC ? MOUNT_NO_EXECUTE : 0) |
           (flags & MS_NOATIME ? MOUNT_NO_ACCESS_TIMES : 0);
}

struct mount_request {
    enum control_filesystem kind;
    const char *destination;
    uint32_t flags;
    char source[NAME_MAX + 1]; /* what the table of mounts shows; may be empty */
    const char *options;
};

static struct mount_request read_mount(struct reader *body)
{
    struct mount_request mount = {.kind = read_u32(body)};
    mount.destination = control_read_string(body);
    mount.flags = mount_flags_of(read_u32(body));
    mount.options = control_read_string(body);
    if (strncmp(mount.options, "source=", strlen("source=")) == 0) {
        const char *source = &mount.options[strlen("source=")];
        size_t length = strcspn(source, ",");
        span_copy_string(SPAN_OF(mount.source), bytes_make(source, length));
        mount.options = &source[length + (source[length] == ',')];
    }
    return mount;
}

static int create_filesystem(struct container *container, struct request *request, uint32_t export,
                             const struct mount_request *mount, struct filesystem **filesystem)
{
    struct vfs *vfs = &container->sandbox->vfs;
    if (mount->kind == CONTROL_BIND)
        return gofer_filesystem_create(container->gofer, vfs, export, filesystem);
    if (mount->kind == CONTROL_OVERLAY) {
        TRY(gofer_filesystem_create(container->gofer, vfs, export, filesystem));
        return overlay_cover(container, filesystem);
    }
    if (mount->kind != CONTROL_TMPFS_COPY)
        return filesystem_create_kind(container, request, mount->kind, mount->options, filesystem);
    OWNED(filesystem) covered = NULL;
    TRY(gofer_filesystem_create(container->gofer, vfs, export, &covered));
    TRY(filesystem_create_kind(container, request, CONTROL_TMPFS, mount->options, filesystem));
    return copy_up(covered, *filesystem);
}

/* The mount stays writable for now, since later ones may need their points made in it. */
static int add_mount(struct container *container, struct request *request, uint32_t export,
                     const struct mount_request *mount, struct mount **added)
{
    OWNED(filesystem) filesystem = NULL;
    TRY(create_filesystem(container, request, export, mount, &filesystem));
    SCOPED_PATH(point);
    TRY(ensure_path(container->fs, mount->destination, inode_is_directory(filesystem->root->inode),
                    &point));
    TRY(mount_attach(container->fs, &point, filesystem,
                     mount->source[0] ? mount->source : filesystem->ops->name,
                     mount->flags & ~MOUNT_READ_ONLY));
    *added = LINK_OWNER(container->fs->tree->mounts.last, struct mount, tree_link);
    return 0;
}

/* As with runc, a name that is taken is left as it is. */
static int add_device(struct fs_context *fs, const char *text, struct reader *body)
{
    uint32_t mode = read_u32(body);
    uint32_t major = read_u32(body);
    uint32_t device = device_make(major, read_u32(body));
    uint32_t user = read_u32(body);
    uint32_t group = read_u32(body);
    TRY(body->failed ? -EPROTO : create_parents(fs, text));
    struct pathname name = pathname_make(fs, text);
    SCOPED_PATH(created);
    int result = name_create(&name, mode, device, &created);
    if (result < 0)
        return result == -EEXIST ? 0 : result;
    TRY(path_change_owner(&created, NULL, user, group));
    return path_change_mode(&created, NULL, mode & ACCESSPERMS);
}

static int add_devices(struct fs_context *fs, struct request *request)
{
    for (uint32_t count = control_read_count(&request->body); count > 0; count--) {
        const char *text = control_read_string(&request->body);
        TRY(request_check(request, add_device(fs, text, &request->body),
                          "cannot make the device %s", text));
    }
    return 0;
}

/* A /dev that is bound from the host is left as it is. */
static int supply_devices(struct fs_context *fs)
{
    SCOPED_PATH(dev);
    TRY(resolve(fs, "/dev", &dev));
    return strcmp(dev.mount->filesystem->ops->name, "tmpfs") == 0 ? dev_populate(fs) : 0;
}

static int add_mounts(struct container *container, struct request *request)
{
    uint32_t count = control_read_count(&request->body);
    AUTO_FREE struct mount **read_only = NEW_ARRAY(struct mount *, count);
    if (!read_only)
        return -ENOMEM;
    for (uint32_t index = 0; index < count; index++) {
        struct mount_request mount = read_mount(&request->body);
        if (request->body.failed)
            return -EPROTO;
        struct mount *added = NULL;
        TRY(request_check(request, add_mount(container, request, index + 1, &mount, &added),
                          "cannot mount %s", mount.destination));
        read_only[index] = mount.flags & MOUNT_READ_ONLY ? added : NULL;
    }
    TRY(add_devices(container->fs, request));
    TRY(request_check(request, supply_devices(container->fs), "cannot fill /dev"));
    for (uint32_t index = 0; index < count; index++) {
        if (read_only[index])
            read_only[index]->flags |= MOUNT_READ_ONLY;
    }
    return 0;
}

/* A folder is covered by an empty one, and a file by the null device. */
static int mask_path(struct container *container, struct request *request, const struct path *path)
{
    if (!inode_is_directory(path_inode(path))) {
        SCOPED_PATH(null);
        TRY(resolve(container->fs, "/dev/null", &null));
        return mount_bind(container->fs, path, &null, 0);
    }
    OWNED(filesystem) empty = NULL;
    TRY(filesystem_create_kind(container, request, CONTROL_TMPFS, "", &empty));
    return mount_attach(container->fs, path, empty, "tmpfs", MOUNT_READ_ONLY);
}

enum protection { MASKED, READ_ONLY };

/* As with runc, a path that is not there needs no protection. */
static int protect_paths(struct container *container, struct request *request,
                         enum protection protection)
{
    for (uint32_t count = control_read_count(&request->body); count > 0; count--) {
        const char *text = control_read_string(&request->body);
        SCOPED_PATH(path);
        int result = resolve(container->fs, text, &path);
        if (result == -ENOENT || result == -ENOTDIR)
            continue;
        if (result == 0)
            result = protection == MASKED
                         ? mask_path(container, request, &path)
                         : mount_bind(container->fs, &path, &path, MOUNT_READ_ONLY);
        TRY(request_check(request, result, "cannot protect %s", text));
    }
    return 0;
}

int mounts_build(struct container *container, struct request *request, bool read_only)
{
    TRY(connect_gofer(container, request, &container->gofer));
    if (!container->is_member)
        container->sandbox->vfs.gofer = container->gofer;
    OWNED(filesystem) root = NULL;
    TRY(request_check(request,
                      gofer_filesystem_create(container->gofer, &container->sandbox->vfs, 0, &root),
                      "cannot mount the rootfs"));
    if (container->has_overlay)
        TRY(request_check(request, overlay_cover(container, &root), "cannot make the overlay"));
    container->fs = fs_context_create(root, root->ops->name, read_only ? MOUNT_READ_ONLY : 0);
    if (!container->fs)
        return -ENOMEM;
    TRY(add_mounts(container, request));
    TRY(protect_paths(container, request, MASKED));
    return protect_paths(container, request, READ_ONLY);
}

static int write_sysctl(struct fs_context *proc, const char *name, const char *value)
{
    SCOPED_TEXT(text);
    text_printf(&text, "/sys/%s", name);
    if (text.failed)
        return -ENOMEM;
    for (char *dot = strchr(text.data, '.'); dot && !strchr(name, '/'); dot = strchr(dot, '.'))
        *dot = '/';
    struct pathname path = pathname_make(proc, text.data);
    OWNED(file) file = NULL;
    TRY(file_open(&path, O_WRONLY, 0, &file));
    struct uio io = uio_from_bytes(bytes_of_string(value));
    TRY(file_write(file, &io, NULL, 0));
    return 0;
}

/* They go through a /proc of their own, as the container's may be read-only or missing. */
int mounts_apply_sysctls(struct container *container, struct request *request)
{
    uint32_t count = control_read_count(&request->body);
    if (count == 0)
        return 0;
    OWNED(filesystem) filesystem = NULL;
    TRY(filesystem_create_kind(container, request, CONTROL_PROC, "", &filesystem));
    OWNED(fs_context) proc = fs_context_create(filesystem, "proc", 0);
    if (!proc)
        return -ENOMEM;
    for (; count > 0; count--) {
        const char *name = control_read_string(&request->body);
        const char *value = control_read_string(&request->body);
        TRY(request_check(request, write_sysctl(proc, name, value),
                          "cannot set linux.sysctl %s to \"%s\"", name, value));
    }
    return 0;
}
