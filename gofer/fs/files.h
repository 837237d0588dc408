/*
 * What the Gofer does to the host's files. Everything starts from a descriptor and goes at most
 * one name further, following no symlink. Failures are negative errnos.
 *
 * The working directory is this process's own folder of descriptors in /proc, and nothing else of
 * /proc is in reach. So a descriptor's number is a path to exactly its file.
 */
#pragma once

#include "abi/wire/ninep.h"
#include "gofer/fs/fids.h"
#include "platform/base/syscall.h"
#include "platform/host/io.h"

#define FILE_CALL(...) ((int)HOST_SYSCALL(__VA_ARGS__))

static inline void descriptor_end_of_scope(const int *fd)
{
    if (*fd >= 0)
        host_close(*fd);
}

/* Closes the descriptor, unless it is negative, when its scope ends. */
#define AUTO_CLOSE __attribute__((cleanup(descriptor_end_of_scope)))

static inline int move_descriptor(int *owner)
{
    int fd = *owner;
    *owner = -1;
    return fd;
}

struct descriptor_path {
    char text[16];
};

struct descriptor_path descriptor_path(int fd);

/* Gives -EINVAL or -ENAMETOOLONG for what cannot be one component. */
int name_parse(struct bytes bytes, struct name *name);

/* An empty `name` means `fd` itself. */
int stat_at(int fd, const char *name, struct ninep_stat *stat);
int read_link_at(int fd, const char *name, struct span to);

/* An empty `name` gives another fid for the same file. */
int fid_walk(struct fid *from, const char *name, struct fid **fid, struct ninep_stat *stat);

/* Opens a regular file or a directory; never a device, FIFO, socket or symlink. */
int fid_open(struct fid *fid, uint32_t flags);

/* Whose setuid and setgid programs the client may make. */
struct ownership {
    bool unlimited;
    bool gives_capabilities; /* to files */
    uint32_t user, group;
    pthread_mutex_t lock; /* keeps an owner from changing between its test and chmod */
};

/*
 * As fid_open. A file that is opened for writing first loses any privilege that the client could
 * not have given it, since a write through a mapping would leave that in place.
 */
int fid_open_for_client(struct ownership *ownership, struct fid *fid, uint32_t flags);

struct new_file {
    const struct name *name; /* NULL for a regular file without one */
    uint32_t mode;           /* with the type */
    uint32_t flags;          /* the access mode, for a regular file */
    uint32_t user, group;
    uint64_t special_device;
    struct bytes target;
};

/* Never replaces anything. A regular file is also opened, into `open_fd`. */
int fid_make(struct ownership *ownership, struct fid *directory, const struct new_file *file,
             struct fid **fid, int *open_fd);

int fid_change(struct ownership *ownership, struct fid *fid, const struct ninep_change *change);
int fid_link(struct fid *file, struct fid *directory, const struct name *name);

/* Gives the size. An empty `name` gets the list of names, and an empty `to` only the size. */
int fid_get_xattr(struct fid *fid, const struct name *name, struct span to);
int fid_set_xattr(struct fid *fid, const struct name *name, struct bytes value, int flags);
int fid_remove_xattr(struct fid *fid, const struct name *name);

/* A record of getdents64. Its name is terminated. */
struct host_entry {
    uint64_t inode, next_offset;
    uint8_t type;
    struct bytes name;
};

/* Returns false once none is left. */
bool host_entry_read(struct reader *records, struct host_entry *entry);
