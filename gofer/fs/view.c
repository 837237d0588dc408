#include "gofer/fs/view.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "gofer/fs/files.h"
#include "gofer/fs/places.h"
#include "platform/host/jail.h"

enum { INERT = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV };

#define NOTE_STEP(step, ...) (void)snprintf((char *)(step).data, (step).length, __VA_ARGS__)

static int restrict_mount(int mount, uint64_t attributes, unsigned flags)
{
    struct mount_attr change = {.attr_set = attributes};
    return FILE_CALL(SYS_mount_setattr, mount, "", AT_EMPTY_PATH | flags, &change, sizeof(change));
}

/* A copy of a tree that is attached nowhere yet. */
static int copy_tree(int directory, const char *path, bool recursive, uint64_t attributes)
{
    unsigned flags = OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | (*path ? 0 : AT_EMPTY_PATH);
    AUTO_CLOSE int tree =
        TRY(FILE_CALL(SYS_open_tree, directory, path, flags | (recursive ? AT_RECURSIVE : 0)));
    TRY(restrict_mount(tree, attributes | INERT, AT_RECURSIVE));
    return move_descriptor(&tree);
}

static int attach(int tree, int place)
{
    return FILE_CALL(SYS_move_mount, tree, "", place, "",
                     MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* A tmpfs that has room only for mount points. */
static int make_empty_tree(void)
{
    AUTO_CLOSE int context = TRY(FILE_CALL(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC));
    TRY(FILE_CALL(SYS_fsconfig, context, FSCONFIG_SET_STRING, "size", "4k", 0));
    TRY(FILE_CALL(SYS_fsconfig, context, FSCONFIG_SET_STRING, "nr_inodes", "4096", 0));
    TRY(FILE_CALL(SYS_fsconfig, context, FSCONFIG_SET_STRING, "mode", "755", 0));
    TRY(FILE_CALL(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0));
    return FILE_CALL(SYS_fsmount, context, FSMOUNT_CLOEXEC, INERT);
}

static int cover(int place)
{
    AUTO_CLOSE int tree = TRY(make_empty_tree());
    return attach(tree, place);
}

static bool is_below(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    return length && strncmp(path, directory, length) == 0 &&
           (path[length] == '/' || directory[length - 1] == '/');
}

/* What will be made inside a filesystem of the Sentry's must not land in the image. */
static int make_mount_point(const struct file_gofer_config *config, size_t index, int root,
                            int *export)
{
    const char *destination = config->mounts[index].destination;
    AUTO_CLOSE int place = TRY(make_path(root, destination, S_IFDIR));
    if (config->mounts[index].exports_point)
        *export = TRY(copy_tree(place, "", false, MOUNT_ATTR_RDONLY));
    bool needed = config->working_directory && is_below(config->working_directory, destination);
    for (size_t later = index + 1; later < config->mount_count; later++)
        needed |= is_below(config->mounts[later].destination, destination);
    return needed || config->mounts[index].conceals ? cover(place) : 0;
}

static int open_source(const struct gofer_mount *mount, struct span step)
{
    NOTE_STEP(step, "open the source \"%s\" of the mount at \"%s\"", mount->source,
              mount->destination);
    uint64_t attributes =
        (mount->read_only ? MOUNT_ATTR_RDONLY : 0) | (mount->no_execute ? MOUNT_ATTR_NOEXEC : 0);
    if (!mount->tree)
        return copy_tree(AT_FDCWD, mount->source, mount->recursive, attributes);
    TRY(restrict_mount(mount->tree, attributes | INERT, AT_RECURSIVE));
    return mount->tree;
}

/* The host locks the setting of a mount that a user namespace has inherited. */
static int stop_access_times(int tree)
{
    struct mount_attr change = {.attr_set = MOUNT_ATTR_NOATIME, .attr_clr = MOUNT_ATTR__ATIME};
    int result = FILE_CALL(SYS_mount_setattr, tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change,
                           sizeof(change));
    return result == -EPERM ? 0 : result;
}

/* Gives the export's descriptor. `opened` is the source, or zero if it is yet to be opened. */
static int bind(const struct gofer_mount *mount, int opened, int root, struct span step)
{
    AUTO_CLOSE int tree = opened ?: TRY(open_source(mount, step));
    NOTE_STEP(step, "mount \"%s\" at \"%s\"", mount->source, mount->destination);
    if (mount->no_access_times)
        TRY(stop_access_times(tree));
    struct ninep_stat source, target;
    TRY(stat_at(tree, "", &source));
    AUTO_CLOSE int place =
        TRY(make_path(root, mount->destination, S_ISDIR(source.mode) ? S_IFDIR : S_IFREG));
    TRY(stat_at(place, "", &target));
    if (S_ISDIR(source.mode) != S_ISDIR(target.mode))
        return -ENOTDIR;
    TRY(attach(tree, place));
    return move_descriptor(&tree);
}

/* The null device, or an empty folder in which the client can still make its mount points. */
static int make_blank(int place)
{
    struct ninep_stat stat;
    TRY(stat_at(place, "", &stat));
    return S_ISDIR(stat.mode) ? make_empty_tree()
                              : copy_tree(AT_FDCWD, "/dev/null", false, MOUNT_ATTR_RDONLY);
}

static int mask(int place)
{
    AUTO_CLOSE int blank = TRY(make_blank(place));
    return attach(blank, place);
}

static int mask_export(int *export)
{
    int blank = TRY(make_blank(*export));
    host_close(*export);
    *export = blank;
    return 0;
}

static int make_export_read_only(int *export)
{
    return restrict_mount(*export, MOUNT_ATTR_RDONLY, AT_RECURSIVE);
}

/* A mount point may be an export, whose own mount must then be the one that changes. */
static int make_read_only(int place)
{
    int result = restrict_mount(place, MOUNT_ATTR_RDONLY, 0);
    if (result != -EINVAL)
        return result;
    AUTO_CLOSE int tree = TRY(copy_tree(place, "", true, MOUNT_ATTR_RDONLY));
    return attach(tree, place);
}

/* The number of the export that holds a path, or -1 if the path is itself a mount point. */
static ssize_t export_above(const struct file_gofer_config *config, const char *path)
{
    for (size_t number = config->mount_count; number > 0; number--) {
        if (strcmp(path, config->mounts[number - 1].destination) == 0)
            return -1;
        if (is_below(path, config->mounts[number - 1].destination))
            return (ssize_t)number;
    }
    return 0;
}

/*
 * The host refuses to rename or remove a mount point, even a symlink. Pins go in before the mounts
 * below them: a pin over an export would take the protections that were meant for the export.
 */
static int pin_paths(const struct file_gofer_config *config, int root, size_t export,
                     struct span step)
{
    for (const char *const *path = config->pinned_paths; path && *path; path++) {
        if (export_above(config, *path) != (ssize_t) export)
            continue;
        NOTE_STEP(step, "pin \"%s\"", *path);
        AUTO_CLOSE int place = TRY(resolve_in_root(root, *path, O_NOFOLLOW));
        AUTO_CLOSE int tree = TRY(copy_tree(place, "", true, 0));
        TRY(attach(tree, place));
        if (export == 0 && config->read_only)
            TRY(restrict_mount(tree, MOUNT_ATTR_RDONLY, 0));
    }
    return 0;
}

static uint64_t mount_id(int fd)
{
    struct statx status = {0};
    return FILE_CALL(SYS_statx, fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &status) < 0
               ? 0
               : status.stx_mnt_id;
}

static bool is_in_sight(const struct file_gofer_config *config, const int *exports, size_t number)
{
    AUTO_CLOSE int place = open_in_root(exports[0], config->mounts[number - 1].destination);
    return place >= 0 && exports[number] >= 0 && mount_id(place) == mount_id(exports[number]);
}

/* A client reaches an export without its path, so one that gets covered is protected itself. */
struct protection {
    int (*of_place)(int place);
    int (*of_export)(int *export);
};

static int protect_place(const struct file_gofer_config *config, int *exports, int place,
                         struct protection protection)
{
    bool *was_in_sight = calloc(config->mount_count + 1, sizeof(bool));
    if (!was_in_sight)
        return -ENOMEM;
    for (size_t number = 1; number <= config->mount_count; number++)
        was_in_sight[number] = is_in_sight(config, exports, number);
    int result = protection.of_place(place);
    for (size_t number = 1; result == 0 && number <= config->mount_count; number++) {
        if (was_in_sight[number] && !is_in_sight(config, exports, number))
            result = protection.of_export(&exports[number]);
    }
    free(was_in_sight);
    return result;
}

/* A path that is missing here may be in a filesystem of the Sentry's. */
static int protect_paths(const struct file_gofer_config *config, int *exports,
                         const char *const *paths, struct protection protection, struct span step)
{
    for (; paths && *paths; paths++) {
        NOTE_STEP(step, "protect \"%s\"", *paths);
        AUTO_CLOSE int place = open_in_root(exports[0], *paths);
        if (place != -ENOENT && place != -ENOTDIR)
            TRY(protect_place(config, exports, TRY(place), protection));
    }
    return 0;
}

static int mount_root(const char *rootfs)
{
    AUTO_CLOSE int place =
        TRY(FILE_CALL(SYS_openat, AT_FDCWD, rootfs, O_PATH | O_DIRECTORY | O_CLOEXEC));
    AUTO_CLOSE int tree = TRY(copy_tree(place, "", true, 0));
    TRY(attach(tree, place));
    return move_descriptor(&tree);
}

/* A symbolic link is copied, and anything else is bound. One that is missing is left out. */
static int show(int rootfs, int root, const char *wanted)
{
    struct ninep_stat stat;
    char path[PATH_MAX], target[PATH_MAX] = "";
    int found = stat_at(rootfs, &wanted[1], &stat);
    if (found == -ENOENT || found == -ENOTDIR || found == -EACCES)
        return 0;
    TRY(found);
    if (!S_ISLNK(stat.mode)) {
        AUTO_CLOSE int tree = TRY(copy_tree(rootfs, &wanted[1], true, MOUNT_ATTR_RDONLY));
        AUTO_CLOSE int place = TRY(make_path(root, wanted, S_ISDIR(stat.mode) ? S_IFDIR : S_IFREG));
        return attach(tree, place);
    }
    const char *slash = strrchr(wanted, '/');
    span_copy_string(SPAN_OF(path), bytes_make(wanted, (size_t)(slash - wanted)));
    AUTO_CLOSE int parent = TRY(make_path(root, path, S_IFDIR));
    TRY(read_link_at(rootfs, &wanted[1], span_up_to(SPAN_OF(target), PATH_MAX - 1)));
    return FILE_CALL(SYS_symlinkat, target, parent, &slash[1]);
}

/* It lies on the host's root, where it is in the way of no source. */
static int assemble_root(const struct file_gofer_config *config, struct span step)
{
    AUTO_CLOSE int rootfs =
        TRY(FILE_CALL(SYS_openat, AT_FDCWD, config->rootfs, O_PATH | O_DIRECTORY | O_CLOEXEC));
    AUTO_CLOSE int place = TRY(FILE_CALL(SYS_openat, AT_FDCWD, "/", O_PATH | O_CLOEXEC));
    AUTO_CLOSE int root = TRY(make_empty_tree());
    TRY(attach(root, place));
    for (const char *const *path = config->shown_paths; *path; path++) {
        NOTE_STEP(step, "show \"%s\"", *path);
        TRY(show(rootfs, root, *path));
    }
    return move_descriptor(&root);
}

static int furnish(const struct file_gofer_config *config, int *exports, struct span step)
{
    int root = exports[0];
    TRY(pin_paths(config, root, 0, step));
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct gofer_mount *mount = &config->mounts[index];
        NOTE_STEP(step, "make the mount point \"%s\"", mount->destination);
        exports[index + 1] = mount->source ? TRY(bind(mount, exports[index + 1], root, step)) : -1;
        if (!mount->source)
            TRY(make_mount_point(config, index, root, &exports[index + 1]));
        TRY(pin_paths(config, root, index + 1, step));
    }
    if (config->working_directory) {
        NOTE_STEP(step, "make the working directory \"%s\"", config->working_directory);
        host_close(TRY(make_path(root, config->working_directory, S_IFDIR)));
    }
    TRY(protect_paths(config, exports, config->read_only_paths,
                      (struct protection){make_read_only, make_export_read_only}, step));
    TRY(protect_paths(config, exports, config->masked_paths, (struct protection){mask, mask_export},
                      step));
    NOTE_STEP(step, "make the root read-only");
    return config->read_only ? restrict_mount(root, MOUNT_ATTR_RDONLY, 0) : 0;
}

/* The root of a user namespace may not get as far as the sources that the caller could name. */
static int become_root(const struct file_gofer_config *config, int *exports, struct span step)
{
    bool changes = !jail_is_root();
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct gofer_mount *mount = &config->mounts[index];
        exports[index + 1] = changes && mount->source ? TRY(open_source(mount, step)) : 0;
    }
    NOTE_STEP(step, "become the root of its user namespace");
    return jail_become_root();
}

int view_enter(const struct file_gofer_config *config, int *exports, struct span step)
{
    NOTE_STEP(step, "make its mount namespace, which needs CAP_SYS_ADMIN");
    TRY(FILE_CALL(SYS_unshare, CLONE_NEWNS));
    TRY(FILE_CALL(SYS_mount, NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
    NOTE_STEP(step, "copy /proc/self/fd, which needs /proc and Linux 5.12");
    AUTO_CLOSE int descriptors = TRY(copy_tree(AT_FDCWD, "/proc/self/fd", false, 0));
    NOTE_STEP(step, "mount the rootfs \"%s\"", config->rootfs);
    exports[0] =
        TRY(config->shown_paths ? assemble_root(config, step) : mount_root(config->rootfs));
    TRY(become_root(config, exports, step));
    TRY(furnish(config, exports, step));

    NOTE_STEP(step, "pivot into the rootfs \"%s\"", config->rootfs);
    TRY(FILE_CALL(SYS_fchdir, exports[0]));
    TRY(jail_pivot_root("."));
    if (config->under_overlay && !config->shown_paths) {
        AUTO_CLOSE int root = exports[0];
        exports[0] = TRY(copy_tree(root, "", true, MOUNT_ATTR_RDONLY));
    }
    TRY(FILE_CALL(SYS_fchdir, descriptors));
    move_descriptor(&descriptors); /* closing it would make the host wait out an unmount */
    return 0;
}
