/* Mounts, the tree that they form in a container, and a task's place in that tree. */
#pragma once

#include "sentry/vfs/path.h"

/* The values of statfs's ST_ flags. */
enum {
    MOUNT_READ_ONLY = 1,
    MOUNT_NO_SETUID = 2,
    MOUNT_NO_DEVICES = 4,
    MOUNT_NO_EXECUTE = 8,
    MOUNT_NO_ACCESS_TIMES = 1024,
};

struct mount {
    struct refcount references;
    struct filesystem *filesystem;
    struct dentry *root;
    struct path point; /* what it covers; empty for the root of a tree and for an internal mount */
    uint32_t flags;    /* may be changed, as when a root turns read-only after set-up */
    uint32_t id;
    char *source;
    struct list_link tree_link, point_link;
};

struct mount_tree {
    struct refcount references;
    struct vfs *vfs;
    struct list mounts; /* by tree_link, the root first */
};

/* A mount that is in no tree, for files without a name. NULL without memory. */
struct mount *mount_create(struct filesystem *filesystem, const char *source, uint32_t flags);
struct mount *mount_take(struct mount *mount);
void mount_put(struct mount *mount);
DEFINE_OWNED(mount, mount_put);

/* Replaces the path with the root of the topmost mount that covers it. Gives whether one does. */
bool path_enter_mounts(struct path *path);

/* Who shares this shares chroot, chdir and umask: CLONE_FS. */
struct fs_context {
    struct refcount references;
    struct mount_tree *tree;
    struct path root;
    struct path cwd;
    uint32_t umask;
};

/* A new tree with `filesystem` at its root, and the umask 022. These two give NULL without memory.
 */
struct fs_context *fs_context_create(struct filesystem *filesystem, const char *source,
                                     uint32_t flags);
struct fs_context *fs_context_copy(const struct fs_context *original);
struct fs_context *fs_context_take(struct fs_context *context);
void fs_context_put(struct fs_context *context);
DEFINE_OWNED(fs_context, fs_context_put);

/* These check that it is a directory which the caller may search. */
int fs_context_change_directory(struct fs_context *context, const struct path *path);
int fs_context_change_root(struct fs_context *context, const struct path *path);

/* Covers `point`, a directory with a directory or else a file with a file. Nothing is checked. */
int mount_attach(struct fs_context *context, const struct path *point,
                 struct filesystem *filesystem, const char *source, uint32_t flags);

/* Shows `source` at `point` too, with the mounts below it. `flags` add to those that each has. */
int mount_bind(struct fs_context *context, const struct path *point, const struct path *source,
               uint32_t flags);

/* Append /proc/PID/mounts and /proc/PID/mountinfo. */
void mounts_describe(const struct fs_context *context, struct text *text);
void mounts_describe_fully(const struct fs_context *context, struct text *text);
