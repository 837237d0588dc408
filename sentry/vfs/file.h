/* Open files: what descriptors, mappings and messages hold. */
#pragma once

#include <poll.h>

#include "platform/base/codec.h"
#include "platform/host/io.h"
#include "sentry/core/uio.h"
#include "sentry/vfs/mount.h"

struct file;
struct lock_request;

/* For one read or write. The file's own flags are added before its operation is called. */
enum {
    IO_NONBLOCK = 1 << 0,
    IO_APPEND = 1 << 1,
    IO_SYNC_DATA = 1 << 2,
    IO_SYNC_ALL = 1 << 3,
    IO_NO_APPEND = 1 << 4, /* overrides O_APPEND */
};

/* The IO_ flags for preadv2's RWF_ flags, or an error. */
int io_flags_from_call(uint32_t call_flags);

/* Positions 0 and 1 are "." and "..", which the VFS lists itself. */
enum { LISTING_START = 2 };

struct listing {
    int64_t position; /* LISTING_START, the `next` of an earlier entry, or whatever was sought */

    /* The rest is private. */
    struct writer writer;
    bool old_format;
    bool full;
};

/* Only the type bits of `mode` matter. Gives false, and adds nothing, once there is no room. */
bool listing_add(struct listing *listing, struct bytes name, uint64_t number, uint32_t mode,
                 int64_t next);

/* All are optional, and may block unless it says otherwise. The access mode has been checked. */
struct file_ops {
    /*
     * Whether offsets mean anything: pread works, and lseek does without `seek`. For a regular
     * file the VFS then locks the position, and applies RLIMIT_FSIZE and the loss of set-ID bits.
     */
    bool seekable;

    /* How a checkpoint holds it: see file_image.h. */
    const struct file_kind *kind;

    /*
     * These wait by themselves unless `flags` has IO_NONBLOCK, and advance `*offset`, which is
     * `&file->position` unless the call named an offset. IO_APPEND first moves it to the end.
     */
    int64_t (*read)(struct file *file, struct uio *io, int64_t *offset, uint32_t flags);
    int64_t (*write)(struct file *file, struct uio *io, int64_t *offset, uint32_t flags);

    /* Gives the new position, which the VFS stores. file_seek_plainly does the usual cases. */
    int64_t (*seek)(struct file *file, int64_t offset, int whence);

    /* Adds entries from `listing->position` on. Runs under the directory's lock. */
    int (*list)(struct file *file, struct listing *listing);

    /*
     * Which POLL bits are true now; those outside `events` may be left out. `queue` is woken when
     * that may have changed, and is the same for the life of the file. Neither blocks.
     */
    uint32_t (*poll)(struct file *file, uint32_t events);
    struct wait_queue *(*queue)(struct file *file);

    /* For what the VFS does not know. They give -ENOTTY and -EINVAL for what they do not either. */
    int64_t (*ioctl)(struct file *file, uint32_t command, uaddr argument);
    int64_t (*fcntl)(struct file *file, uint32_t command, uint64_t argument);

    int (*sync)(struct file *file, bool data_only);
    int (*allocate)(struct file *file, uint32_t mode, int64_t offset, int64_t length);

    /* See file_map. `unmap` never blocks. */
    int (*map)(struct file *file, bool shared, bool may_write, struct host_file **host);
    void (*unmap)(struct file *file, bool shared, bool may_write);

    /* Mirrors locks on the host: see sentry/vfs/lock.h. */
    int (*host_lock)(struct file *file, struct lock_request *request);

    /* Appends its own lines of /proc/PID/fdinfo. Never blocks. */
    void (*describe)(struct file *file, struct text *text);

    /* After the last reference. */
    void (*release)(struct file *file);
};

/* Who is signalled about a file: F_SETOWN. */
struct file_owner {
    int type; /* F_OWNER_ */
    int id;
    int signal; /* F_SETSIG; zero for a plain SIGIO */
    int fd;
    uint32_t real_user, effective_user; /* of whoever set it */
    struct kernel *kernel;
    /* Set along with `id`. Never blocks. */
    void (*send)(const struct file_owner *owner, int signal, uint32_t events);
};

struct file {
    struct refcount references;
    const struct file_ops *ops;
    void *data; /* for `ops` */
    struct path path;
    struct inode *inode;             /* the path's */
    struct credentials *credentials; /* of whoever opened it; NULL if that was no caller */
    uint32_t flags;                  /* O_ flags; the creation flags are there only during open */
    bool readable, writable;
    bool created; /* by the open that gave it */
    int64_t position;

    /* Woken just before `release`. Each waiter must remove itself, and may take no reference. */
    struct wait_queue released;

    /* The rest is the VFS's own. */
    struct mutex position_lock;
    struct file_owner owner;
    struct waiter async_waiter;
    struct lease *lease;
    struct dnotify *dnotify;
    bool is_open; /* it has something to release */
    bool counts_as_writer;
};

/* For the VFS: a file that has yet to get its `ops` and be marked open. NULL without memory. */
struct file *file_create(const struct path *path, uint32_t flags);

struct file *file_take(struct file *file);

/* Dropping the last reference may block. */
void file_put(struct file *file);
DEFINE_OWNED(file, file_put);

/* Whether a call may name an offset in it, as pread does. */
static inline bool file_has_offsets(const struct file *file)
{
    return file->ops->seekable || inode_is_directory(file->inode);
}

/* These check the access mode and may block. A NULL `offset` means the file's own position. */
int64_t file_read(struct file *file, struct uio *io, int64_t *offset, uint32_t flags);
int64_t file_write(struct file *file, struct uio *io, int64_t *offset, uint32_t flags);

/* Fills `to` unless the file ends first, and gives the count. May block. */
int64_t file_read_at(struct file *file, struct span to, int64_t offset);

/* These are the whole of their syscalls, and may block. */
int64_t file_seek(struct file *file, int64_t offset, int whence);
int file_sync(struct file *file, bool data_only);
int file_truncate(struct file *file, int64_t size);
int file_allocate(struct file *file, uint32_t mode, int64_t offset, int64_t length);

/* Fills `to` as getdents64 or getdents does, and gives the length. May block. */
int64_t file_list(struct file *file, struct span to, bool old_format);

/* For file_ops.seek: the position in a file of this size that has no holes. */
int64_t file_seek_plainly(const struct file *file, int64_t offset, int whence, int64_t size);

/* A file without `poll` is always ready, and has no queue. Never blocks. */
static inline uint32_t file_poll(struct file *file, uint32_t events)
{
    return file->ops->poll ? file->ops->poll(file, events)
                           : POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;
}

static inline struct wait_queue *file_queue(struct file *file)
{
    return file->ops->queue ? file->ops->queue(file) : NULL;
}

/*
 * Gives a referenced host descriptor to map, or NULL if the mapping is to be anonymous memory;
 * -ENODEV if the file cannot be mapped. The access mode and the mount's flags are the caller's to
 * check. Each success is ended by one file_unmap with the same arguments. May block.
 */
int file_map(struct file *file, bool shared, bool may_write, struct host_file **host);
void file_unmap(struct file *file, bool shared, bool may_write);

/* For a filesystem in memory: inode_mark_accessed, unless the file or its mount says not to. */
void file_mark_accessed(struct file *file);

/* As on Linux, not event counters and their like, whose inodes have no type. */
bool file_can_be_async(struct file *file);

/* Turns O_ASYNC on or off: the owner is then signalled whenever the file's queue is woken. */
void file_set_async(struct file *file, bool on, int fd);

/* Sends SIGURG or SIGIO to the owner, if there is one. Never blocks. */
void file_signal_owner(struct file *file, int signal, uint32_t events);

/* Appends /proc/PID/fdinfo/N. Never blocks. */
void file_describe(struct file *file, bool close_on_exec, struct text *text);
