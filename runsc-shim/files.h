/* Host files and descriptors. Unless a comment says otherwise, failures are recorded. */
#pragma once

#include <sys/types.h>

#include "platform/base/text.h"

/* Closes a descriptor unless it is negative, and leaves -1. */
void close_fd(int *fd);

/* Declares a descriptor that is closed when its scope ends. */
#define SCOPED_FD __attribute__((cleanup(close_fd))) int

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/*
 * These three give a negative errno and record nothing. The first appends to `content`, gives
 * -EFBIG if that grows past `limit`, and reads standard input for a NULL path.
 */
int read_whole_file(int directory, const char *path, size_t limit, struct text *content);
int write_all(int fd, struct bytes content);
int write_existing_file(int directory, const char *path, const char *content);

/* Leads to the file of a descriptor, even one that has no name or was opened with O_PATH. */
struct fd_path {
    char text[sizeof("/proc/self/fd/-2147483648")];
};

struct fd_path fd_path(int fd);

/* A reader sees the old content or the new, never a part. */
int replace_file(int directory, const char *path, const char *content);

/* Makes a folder and any missing above it. */
int make_directories(const char *path, unsigned mode);

/* Writes `path`, taken from `base` if it is relative, to `joined`. */
int join_path(struct span joined, const char *base, const char *path);

/* In the form of RFC 3339, in UTC. */
struct timestamp {
    char text[48];
};

struct timestamp timestamp_now(void);

int64_t milliseconds_of(clockid_t clock);
