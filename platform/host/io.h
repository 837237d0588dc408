/*
 * Host descriptors as the Sentry uses them. Failures are negative errnos. These do not release the
 * kernel lock: wrap a call that can wait in HOST_CALL (platform/sched/sched.h).
 */
#pragma once

#include "platform/base/bytes.h"
#include "platform/base/refcount.h"

/* As an offset: use and advance the descriptor's own position. */
#define HOST_OWN_POSITION INT64_C(-1)

/* `flags` are preadv2's RWF_ flags. */
int64_t host_read(int fd, struct span to, int64_t offset, int flags);
int64_t host_write(int fd, struct bytes from, int64_t offset, int flags);
int host_truncate(int fd, uint64_t size);
void host_close(int fd);

/* A new memfd that can be sealed. */
int host_memory_file(const char *name, uint64_t size);

/* A shared descriptor, closed with its last reference. Guests map files through these. */
struct host_file {
    struct refcount references;
    int fd;
    uint64_t id;           /* never reused, and never zero */
    bool may_linger;       /* nobody would notice a stub keeping it open */
    int proven_protection; /* what the host has let private mappings of it have */
};

/* Takes `fd`, even when it fails for lack of memory and returns NULL. */
struct host_file *host_file_adopt(int fd);
struct host_file *host_file_take(struct host_file *file);
void host_file_put(struct host_file *file);
DEFINE_OWNED(host_file, host_file_put);
