/* What the tests of /proc and /sys share. Each result is in a buffer that the next call reuses. */
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "syscall-compat/harness.h"

__attribute__((format(printf, 1, 2))) static inline const char *formatted(const char *format, ...)
{
    static char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    return text;
}

static inline const char *link_target(const char *path)
{
    static char target[PATH_MAX];
    target[MUST(readlink(path, target, sizeof(target) - 1))] = '\0';
    return target;
}

/* The rest of the line that has `label`, after any blanks. */
static inline const char *text_after(const char *path, const char *label)
{
    static char value[4096];
    const char *found = strstr(read_file(path), label);
    if (!found)
        fail(HERE, "%s lacks %s", path, label);
    found += strlen(label);
    found += strspn(found, " \t");
    (void)snprintf(value, sizeof(value), "%.*s", (int)strcspn(found, "\n"), found);
    return value;
}

static inline long number_after(const char *path, const char *label)
{
    return strtol(text_after(path, label), NULL, 10);
}

/* How many times the directory lists the name. */
static inline int times_listed(const char *path, const char *name)
{
    DIR *directory = opendir(path);
    EXPECT(directory);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(directory));)
        count += strcmp(entry->d_name, name) == 0;
    MUST(closedir(directory));
    return count;
}

static inline struct stat status_of(const char *path)
{
    struct stat status;
    MUST(stat(path, &status));
    return status;
}
