#include "runsc-shim/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "runsc-shim/failure.h"

void close_fd(int *fd)
{
    if (*fd >= 0)
        close(take_fd(fd));
}

int read_whole_file(int directory, const char *path, size_t limit, struct text *content)
{
    SCOPED_FD fd =
        path ? openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : dup(STDIN_FILENO);
    if (fd < 0)
        return -errno;
    for (ssize_t length = 1; length > 0;) {
        uint8_t chunk[4096];
        length = read(fd, chunk, sizeof(chunk));
        if (length < 0)
            return -errno;
        text_append(content, bytes_make(chunk, length));
        if (content->failed)
            return -ENOMEM;
        if (content->length > limit)
            return -EFBIG;
    }
    return 0;
}

int write_all(int fd, struct bytes content)
{
    while (content.length) {
        ssize_t length = write(fd, content.data, content.length);
        if (length < 0)
            return -errno;
        content = bytes_after(content, length);
    }
    return 0;
}

int write_existing_file(int directory, const char *path, const char *content)
{
    SCOPED_FD fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : write_all(fd, bytes_of_string(content));
}

struct fd_path fd_path(int fd)
{
    struct fd_path path;
    (void)snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

int replace_file(int directory, const char *path, const char *content)
{
    SCOPED_TEXT(draft);
    text_printf(&draft, "%s.new", path);
    if (draft.failed)
        return fail("out of memory");
    unlinkat(directory, draft.data, 0);
    SCOPED_FD fd = openat(directory, draft.data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0)
        return fail_errno("cannot write %s", path);
    int result = write_all(fd, bytes_of_string(content));
    if (result == 0 && renameat(directory, draft.data, directory, path) < 0)
        result = -errno;
    if (result == 0)
        return 0;
    unlinkat(directory, draft.data, 0);
    return fail_with(-result, "cannot write %s", path);
}

int make_directories(const char *path, unsigned mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    char prefix[PATH_MAX];
    for (size_t length = 1; length <= strlen(path); length++) {
        if (path[length] != '/' && path[length] != '\0')
            continue;
        if (!span_copy_string(SPAN_OF(prefix), bytes_make(path, length)))
            return fail_with(ENAMETOOLONG, "cannot make %s", path);
        if (mkdir(prefix, mode) < 0 && errno != EEXIST)
            return fail_errno("cannot make %s", prefix);
    }
    return 0;
}

int join_path(struct span joined, const char *base, const char *path)
{
    char *to = (char *)joined.data;
    int length = path[0] == '/' ? snprintf(to, joined.length, "%s", path)
                                : snprintf(to, joined.length, "%s/%s", base, path);
    return (size_t)length < joined.length ? 0 : fail_with(ENAMETOOLONG, "%s", path);
}

struct timestamp timestamp_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct tm parts;
    gmtime_r(&now.tv_sec, &parts);
    struct timestamp stamp;
    size_t length = strftime(stamp.text, sizeof(stamp.text), "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(&stamp.text[length], sizeof(stamp.text) - length, ".%09ldZ", now.tv_nsec);
    return stamp;
}

int64_t milliseconds_of(clockid_t clock)
{
    enum { MILLI = 1000 };
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * MILLI + time.tv_nsec / MILLI / MILLI;
}
