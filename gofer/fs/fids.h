/* The files that a client has names for. Thread-safe. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "platform/base/bytes.h"

/* One component of a path: not empty, not a dot or two, and without a slash. */
struct name {
    char text[NAME_MAX + 1];
};

/* An extended attribute on its way through plain 9P. */
struct staged_xattr {
    struct name name;
    int flags;
    bool outgoing; /* to be set when the fid is clunked */
    size_t filled, size;
    uint8_t value[];
};

struct fid {
    _Atomic uint64_t references;
    int fd;        /* O_PATH */
    uint32_t type; /* the S_IFMT bits */

    /* Where a plain walk found it, for "..", remove and rename. NULL at a tree's root. */
    struct fid *parent;
    struct name *name;

    pthread_mutex_t lock; /* guards the next two */
    int open_fd;          /* or -1 */
    struct staged_xattr *xattr;

    uint32_t number; /* these two are the table's */
    struct fid *next;
};

/* Takes `fd`, even when it fails for lack of memory and returns NULL. */
struct fid *fid_adopt(int fd, uint32_t type);

/* For a fid that is not yet shared. */
int fid_set_place(struct fid *fid, struct fid *parent, const struct name *name);

struct fid *fid_take(struct fid *fid);
void fid_put(struct fid *fid);
DEFINE_OWNED(fid, fid_put);

enum { FID_BUCKETS = 4096 };

/* Zeroed is empty. Each fid holds a descriptor, so the host's limit on those bounds the table. */
struct fid_table {
    pthread_mutex_t lock;
    struct fid *buckets[FID_BUCKETS];
};

/* A reference, or NULL. */
struct fid *fids_get(struct fid_table *table, uint32_t number);
struct fid *fids_remove(struct fid_table *table, uint32_t number);

/* Gives -EBADF if the number is in use. A fid can be added once. */
int fids_add(struct fid_table *table, uint32_t number, struct fid *fid);

static inline pthread_mutex_t *lock_for_scope(pthread_mutex_t *lock)
{
    pthread_mutex_lock(lock);
    return lock;
}

static inline void lock_end_of_scope(pthread_mutex_t **lock)
{
    pthread_mutex_unlock(*lock);
}

/* Holds the lock until the scope ends. */
#define HOLD(lock)                                                                       \
    __attribute__((cleanup(lock_end_of_scope), unused)) pthread_mutex_t *UNIQUE(held_) = \
        lock_for_scope(lock)
