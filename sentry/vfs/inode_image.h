/* What filesystems use to put their inodes in a checkpoint. All of it may block. */
#pragma once

#include "sentry/vfs/file_image.h"

/* One component of a path. */
struct entry_name {
    struct bytes bytes; /* in `storage`, when loading */
    char storage[LINUX_NAME_MAX];
};

bool is_entry_name(struct bytes name);
int entry_name_visit(struct image *image, struct entry_name *name);

/* As file_describe_by_path, for a directory whose positions mean something only with these ops. */
int file_describe_listed(struct image *image, uint32_t flags, const struct file_ops *ops,
                         struct file **file);

/* The true root of the container. Borrowed. */
struct path image_root_path(const struct image *image);

/* Whether the names of `path` still lead to it from `root`. */
bool path_is_reachable(struct image *image, const struct path *path, const struct path *root);

/* A path that is. If it may be missing when loading, and is, it is left empty. */
int path_visit_under(struct image *image, const struct path *root, struct path *path,
                     bool may_be_missing);

/* Gives whether any name leads to the inode, and if so that path. */
bool inode_find_path(struct image *image, struct inode *inode, struct path *path);

/* The same for the nearest directory that is left above a name that it had. */
bool inode_find_former_home(struct image *image, struct inode *inode, struct path *path);

/* What it takes to make an inode like `inode`, which is NULL when loading: all but permissions. */
int inode_visit_creation(struct image *image, struct inode *inode, struct creation *creation,
                         struct text *storage);

/* For an inode_kind: brings it back as if it had none. */
int inode_describe_remnant(struct image *image, struct inode **inode);

/* When saving a copy of a host's file: fails if a watch is on it and the host still has it. */
int inode_check_unwatched(struct image *image, struct inode *inode);

/* The size and bytes of a regular file, which is empty when loading. The caller names a failure. */
int inode_visit_contents(struct image *image, struct inode *inode);

/* The bytes of a regular file in one number. No watch or lease hears of the reading. */
int inode_hash_contents(struct inode *inode, uint64_t *hash);

/* The first mount that shows the whole filesystem, or NULL. Borrowed. */
struct mount *filesystem_first_mount(const struct image *image, struct filesystem *filesystem);

/* A mount of the container's, by its place and type. Borrowed; loading fails if there is none. */
int mount_visit(struct image *image, struct mount **mount);

/* Whether a mount covers the inode or shows it, or does so with something below it. */
bool inode_bears_mount(const struct image *image, const struct inode *inode);

/* Whether the bundle's process could have come by this. An owner can give itself any access. */
bool image_may_access(const struct image *image, struct inode *inode, uint32_t access);
bool image_may_create(const struct image *image, const struct path *folder,
                      const struct creation *creation);

/* Fails by name, as a file that it could not have come by. */
int path_refuse(struct image *image, const struct path *path);

/* These fail by name if it could not have walked to a file of the host's, or opened it so. */
int path_check_way(struct image *image, const struct path *path);
int path_check_opening(struct image *image, const struct path *path, uint32_t flags);
