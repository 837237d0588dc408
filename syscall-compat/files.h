/* What the tests of files share. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

enum { NOBODY_ID = 65534 };

static inline struct stat stat_of(const char *path)
{
    struct stat status;
    expect_success(HERE, path, lstat(path, &status));
    return status;
}

static inline struct stat stat_of_descriptor(int fd)
{
    struct stat status;
    MUST(fstat(fd, &status));
    return status;
}

static inline mode_t permissions_of(const char *path)
{
    return stat_of(path).st_mode & ALLPERMS;
}

static inline int create_file(const char *path, const char *content)
{
    write_file(path, content);
    return MUST(open(path, O_RDWR));
}

/* A string of `length` letters, in a buffer that the next call reuses. */
static inline const char *name_of_length(size_t length)
{
    static char name[8192];
    memset(name, 'n', length);
    name[length] = '\0';
    return name;
}
