/* What the benchmarks' guest programs share. They stop at the first wrong result. */
#pragma once

#include <err.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, MEBIBYTE = 1 << 20 };

#define REQUIRE(condition) ((condition) ? (void)0 : err(1, "line %d: %s", __LINE__, #condition))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline char *map_memory(size_t length, int protection)
{
    char *memory = mmap(NULL, length, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    return memory;
}

static inline void await_success(pid_t child)
{
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) > 0 && status == 0);
}

static inline void fork_and_wait(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    REQUIRE(child > 0);
    await_success(child);
}

static inline void create_file(const char *path, const void *contents, size_t length)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
    REQUIRE(fd >= 0 && write(fd, contents, length) == (ssize_t)length && close(fd) == 0);
}
