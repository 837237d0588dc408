/* A set of changes (abi/wire/changes.h), checked. It is hostile input, and borrowed from. */
#pragma once

#include <sys/stat.h>
#include <time.h>

#include "platform/base/codec.h"

enum { CHANGES_MAX = 4 * 1024 * 1024 };
#define CHANGED_FILE_BYTES_MAX (UINT64_C(1) << 44)

struct change {
    const char *path;        /* relative, of plain names */
    uint32_t old_mode, mode; /* zero where there was, or is, no file */
    struct timespec old_changed, modified;
    uint64_t size;
    struct bytes extents;
    const struct change *parent; /* that of its folder, or NULL */
    size_t old_entries;          /* how many changes have it as their parent, and an old mode */
};

/* No path comes twice, and a folder comes before what is in it. */
struct change_set {
    struct change *changes;
    size_t count;
};

/* Free it even after a failure. */
int changes_parse(struct change_set *set, struct bytes encoded);
void changes_free(struct change_set *set);
#define SCOPED_CHANGES(name) __attribute__((cleanup(changes_free))) struct change_set name = {0}

/* Fills an empty file, leaving its holes. Gives a negative errno and records nothing. */
int change_write_contents(const struct change *change, int fd);

/* Of a symbolic link. */
struct bytes change_target(const struct change *change);

/* Seconds and nanoseconds; more than a second's worth of those fails the reader. */
struct timespec read_time(struct reader *reader);

static inline bool time_is_after(struct timespec left, struct timespec right)
{
    return left.tv_sec != right.tv_sec ? left.tv_sec > right.tv_sec : left.tv_nsec > right.tv_nsec;
}

/* Whether a host's file is still the one that the change was made to. */
bool change_is_based_on(const struct change *change, const struct stat *status);

/*
 * Opens a path below a folder without following any symbolic link; the empty one is the folder.
 * Gives a negative errno and records nothing.
 */
int open_beneath(int folder, const char *path, int flags);

/* A file's bytes, mapped. Zeroed is empty. */
struct mapping {
    struct bytes bytes;
};

int mapping_open(struct mapping *mapping, int fd, const char *name);
void mapping_close(struct mapping *mapping);
#define SCOPED_MAPPING(name) __attribute__((cleanup(mapping_close))) struct mapping name = {0}
