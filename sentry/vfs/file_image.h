/*
 * Files in a checkpoint. The VFS visits what every file has, and its kind does the rest.
 *
 * Whatever has a name is found again by that name, under the mounts of the restoring command, so an
 * image leads to nothing that those hide. Only what has lost its name is described.
 */
#pragma once

#include "sentry/core/image.h"
#include "sentry/vfs/fdtable.h"

struct file_kind {
    const char *name; /* stands in images, so it never changes */
    /* Saves `*file`; or opens it, with these O_ flags. It is put later, even after a failure. */
    int (*describe)(struct image *image, uint32_t flags, struct file **file);
};

/* For inodes that no name leads to. One without a kind comes back with only its attributes. */
struct inode_kind {
    const char *name; /* as above */
    int (*describe)(struct image *image, struct inode **inode);
    /* Optional: whether a restore takes the bytes of this regular file from the host. */
    bool (*is_left_on_host)(struct image *image, struct inode *inode);

    /*
     * Both or neither, where a mapping can outlast the bytes that a file had: whether `mapped` is
     * no longer what holds them, and the opening of the file that it belongs to.
     */
    bool (*has_left)(struct inode *inode, const struct host_file *mapped);
    int (*open_former)(struct image *image, struct inode *inode, struct file **former);
};

/* These are as image_object. A file without a kind is refused by its name. */
int file_visit(struct image *image, struct file **object);
int inode_visit(struct image *image, struct inode **object);
int fdtable_visit(struct image *image, struct fdtable **object);
int fs_context_visit(struct image *image, struct fs_context **object);

/* `path` may be empty, and must be when loading. No permission is checked. */
int path_visit(struct image *image, struct path *path);

/* What the mounts hold in memory. It comes before all of the above. */
int mounts_visit(struct image *image);

/* For O_PATH, and a regular file, directory or memory device that its path and flags describe. */
extern const struct file_kind reopened_file_kind;

/* How that is described. Another kind may begin with it, and must then test the file's `ops`. */
int file_describe_by_path(struct image *image, uint32_t flags, struct file **file);

/* The same, but the file is only given `ops`. The caller tests the type of its inode. */
int file_describe_unopened(struct image *image, uint32_t flags, const struct file_ops *ops,
                           struct file **file);

/* The number, permissions, owner and times. */
int inode_visit_attributes(struct image *image, struct inode *inode);

/*
 * For a mapping of `file`, which maps `mapped` when saving: gives the file whose bytes it shows.
 * Unless it is shared, this fails by name if those are the host's and are no longer the same.
 */
int file_visit_mapped(struct image *image, struct file *file, const struct host_file *mapped,
                      bool shared, struct file **shown);

/* As image_fail and image_check, with a reason such as "cannot restore /a/b: WHY". */
int path_fail(struct image *image, const struct path *path, int error, const char *why);
int path_check(struct image *image, const struct path *path, int64_t result);
