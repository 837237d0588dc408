/*
 * Inodes, and the operations by which a filesystem provides them. A filesystem embeds struct inode
 * in its own type, and gives the same inode for the same file for as long as it is referenced.
 */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "abi/linux/time.h"
#include "platform/base/table.h"
#include "sentry/core/credentials.h"
#include "sentry/core/wait.h"

struct file;
struct filesystem;
struct inode;
struct path;

enum { LINUX_NAME_MAX = 255, LINUX_PATH_MAX = 4096 };

/* Device numbers, encoded as stat gives them. */
static inline uint32_t device_make(uint32_t major, uint32_t minor)
{
    return (minor & 0xff) | (major & 0xfff) << 8 | (minor & ~0xffU) << 12;
}

static inline uint32_t device_major(uint32_t device)
{
    return device >> 8 & 0xfff;
}

static inline uint32_t device_minor(uint32_t device)
{
    return (device & 0xff) | (device >> 12 & 0xfff00);
}

struct attributes {
    uint32_t mode; /* the type never changes */
    uint32_t links;
    uint32_t user;
    uint32_t group;
    uint32_t device; /* of a device node */
    uint64_t number;
    int64_t size;
    uint64_t blocks; /* of 512 bytes */
    struct linux_timespec accessed, modified, changed;
    struct linux_timespec born; /* zero if unknown */
};

enum {
    CHANGE_MODE = 1 << 0,
    CHANGE_USER = 1 << 1,
    CHANGE_GROUP = 1 << 2,
    CHANGE_SIZE = 1 << 3, /* also sets the modification time */
    CHANGE_ACCESSED = 1 << 4,
    CHANGE_MODIFIED = 1 << 5,
};

struct attribute_change {
    uint32_t fields; /* CHANGE_ bits; the change time is set even with none */
    uint32_t mode;   /* permission bits */
    uint32_t user;
    uint32_t group;
    int64_t size;
    struct linux_timespec accessed, modified; /* nanoseconds may be UTIME_NOW */
    struct file *file;                        /* through which it is made, or NULL */
};

/* In place of open flags: no open follows. */
#define NOT_OPENING UINT32_MAX

/* A new inode. The umask and set-group-ID directories have been allowed for. */
struct creation {
    uint32_t mode; /* with the type */
    uint32_t user;
    uint32_t group;
    uint32_t device;
    struct bytes target; /* of a symbolic link */
    uint32_t open_flags; /* of the open that follows, or NOT_OPENING */
};

struct renaming {
    struct inode *old_directory, *new_directory;
    struct bytes old_name, new_name;
    struct inode *moved;
    struct inode *replaced; /* or exchanged; NULL if the new name is free */
    uint32_t flags;         /* RENAME_ bits */
};

/*
 * All are optional, and all but `release` may block. Permissions, types and read-only mounts have
 * been checked. A name is one component, never "." or "..". Operations that take a directory run
 * under its lock. Inodes are given with a reference. The filesystem keeps `attributes` up to date,
 * link counts and times included.
 */
struct inode_ops {
    /* How a checkpoint holds one that has no name: see file_image.h. */
    const struct inode_kind *kind;

    /* -ENOENT for a miss. `open_flags` only hints at an open that may yet be refused. */
    int (*lookup)(struct inode *directory, struct bytes name, uint32_t open_flags,
                  struct inode **found);
    /* Any type. Gives -EEXIST for a name in use, since a lookup need not have come first. */
    int (*create)(struct inode *directory, struct bytes name, const struct creation *creation,
                  struct inode **created);
    /* O_TMPFILE: a regular file with no links. */
    int (*create_unnamed)(struct inode *directory, const struct creation *creation,
                          struct inode **created);
    int (*link)(struct inode *directory, struct bytes name, struct inode *inode);
    /* unlink or rmdir, by the victim's type. This and `rename` test for -ENOTEMPTY. */
    int (*remove)(struct inode *directory, struct bytes name, struct inode *victim);
    int (*rename)(const struct renaming *renaming);

    /* Copies as much of a symbolic link as fits, and gives that length. */
    int64_t (*read_link)(struct inode *inode, struct span to);
    /* Makes a link magic: following it leads to `target`, which is given with a reference. */
    int (*jump)(struct inode *inode, struct path *target);

    /*
     * Sets `file->ops` and `file->data` for a regular file or directory. O_TRUNC follows as a
     * change of size. After a failure the file's `release` is not called.
     */
    int (*open)(struct inode *inode, struct file *file);
    bool opens_every_type; /* `open` also serves devices, FIFOs and sockets */

    /*
     * Brings `attributes` up to date, before stat and before checks on a walk's result. For an open
     * regular file, filesystem_ops.synchronize need not have run.
     */
    int (*refresh)(struct inode *inode);
    /* inode_apply_change is all that a filesystem in memory needs, besides resizing. */
    int (*change)(struct inode *inode, const struct attribute_change *change);
    /* Replaces inode_check_mode. Never blocks. */
    int (*permission)(struct inode *inode, uint32_t access);

    /* Both give the length, or -ERANGE; `to` holds the most that Linux allows. */
    int64_t (*get_xattr)(struct inode *inode, const char *name, struct span to);
    int64_t (*list_xattrs)(struct inode *inode, struct span to);
    int (*set_xattr)(struct inode *inode, const char *name, struct bytes value, int flags);
    int (*remove_xattr)(struct inode *inode, const char *name);

    /* A guest is about to watch the inode: report the host's changes to notify_outside_change. */
    int (*watch)(struct inode *inode);

    /* Frees the inode, after its last reference. Never blocks. Without it, heap_free does. */
    void (*release)(struct inode *inode);
};

/* For twin.h. */
struct twin {
    struct {
        uint64_t device, number;
    } host;                 /* the filesystem sets it, if other mounts may show the file too */
    struct inode *original; /* once chosen, for good */
    struct table_link link;
    bool is_listed; /* among the originals that a later twin can find */
};

struct inode {
    struct refcount references;
    struct filesystem *filesystem;
    const struct inode_ops *ops;
    struct attributes attributes;
    struct twin twin;

    /* On the original twin. Not owned: each holds a reference to the inode, and clears its slot
     * when it goes. */
    struct pipe *pipe;
    void *bound_socket;

    /* The rest is the VFS's own. */
    struct mutex lock; /* of a directory's entries; else of the owner and mode */
    struct list names; /* dentries */
    uint64_t version;  /* counts invalidations of a directory's names */
    uint64_t locked_version;
    int64_t writers;         /* negative while it is being executed */
    uint64_t openers;        /* files, but not O_PATH ones */
    bool removed;            /* a directory, by rmdir or rename */
    bool linkable;           /* by O_TMPFILE without O_EXCL */
    bool given_capabilities; /* by a guest; the host sees to those that its own files have */
    bool is_from_image;      /* a checkpoint described it, and did not find it by a name */
    struct list watches;
    struct list dnotifies;
    struct list leases;
    struct wait_queue lease_yielded;
    struct inode_locks *locks;
};

/* For zeroed memory: one reference, one link, and all times now. */
void inode_init(struct inode *inode, struct filesystem *filesystem, const struct inode_ops *ops,
                uint32_t mode, uint64_t number);

struct inode *inode_take(struct inode *inode);

/* Never blocks. */
void inode_put(struct inode *inode);
DEFINE_OWNED(inode, inode_put);

static inline bool inode_is_directory(const struct inode *inode)
{
    return S_ISDIR(inode->attributes.mode);
}

static inline bool inode_is_regular(const struct inode *inode)
{
    return S_ISREG(inode->attributes.mode);
}

static inline bool inode_is_symlink(const struct inode *inode)
{
    return S_ISLNK(inode->attributes.mode);
}

/* May block. */
static inline int inode_refresh(struct inode *inode)
{
    return inode->ops->refresh ? inode->ops->refresh(inode) : 0;
}

enum { MAY_EXECUTE = 1, MAY_WRITE = 2, MAY_READ = 4 };

/* Both give -EACCES unless the caller has every MAY_ bit. The second is the rule of mode bits. */
int inode_permission(struct inode *inode, uint32_t access);
int inode_check_mode(const struct inode *inode, uint32_t access);

/* Whether the caller is the owner or has CAP_FOWNER. */
bool inode_is_callers(const struct inode *inode);

/* Set times to now: the change time; that and the modification time; the access time if stale. */
void inode_mark_changed(struct inode *inode);
void inode_mark_modified(struct inode *inode);
void inode_mark_accessed(struct inode *inode);

/* Stores a change in `attributes`. Gives zero, so it can serve as inode_ops.change. */
int inode_apply_change(struct inode *inode, const struct attribute_change *change);
