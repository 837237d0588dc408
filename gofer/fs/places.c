#include "gofer/fs/places.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>

#include "gofer/fs/files.h"

enum { SYMLINKS_MAX = 40 };

int resolve_in_root(int root, const char *path, uint64_t flags)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    int fd;
    do
        fd = FILE_CALL(SYS_openat2, root, *path ? path : "/", &how, sizeof(how));
    while (fd == -EAGAIN); /* a rename or mount anywhere on the host raced with ".." */
    return fd;
}

int open_in_root(int root, const char *path)
{
    return resolve_in_root(root, path, 0);
}

struct path {
    char text[PATH_MAX];
};

static struct path path_part(const struct path *path, size_t start, size_t end)
{
    struct path part;
    span_copy_string(SPAN_OF(part.text), bytes_slice(BYTES_OF(path->text), start, end - start));
    return part;
}

/*
 * Makes the component of `path` between `start` and `end` exist. If it is a symlink that leads
 * nowhere, puts its target in its place and gives 1.
 */
static int make_component(int root, struct path *path, size_t start, size_t end, uint32_t type)
{
    struct path through = path_part(path, 0, end);
    AUTO_CLOSE int existing = open_in_root(root, through.text);
    if (existing != -ENOENT)
        return MIN(existing, 0);
    struct path before = path_part(path, 0, start);
    struct path name = path_part(path, start, end);
    AUTO_CLOSE int parent = TRY(open_in_root(root, before.text));
    int made = type == S_IFDIR ? FILE_CALL(SYS_mkdirat, parent, name.text, 0755)
                               : FILE_CALL(SYS_mknodat, parent, name.text, type | 0755, 0);
    if (made != -EEXIST)
        return made;

    struct path target = {""};
    if (read_link_at(parent, name.text, span_up_to(SPAN_OF(target.text), PATH_MAX - 1)) < 0)
        return 0; /* another container made it meanwhile */
    struct path after = path_part(path, end, strlen(path->text));
    int length = snprintf(path->text, sizeof(path->text), "%s%s%s",
                          target.text[0] == '/' ? "" : before.text, target.text, after.text);
    return length < PATH_MAX ? 1 : -ENAMETOOLONG;
}

int make_path(int root, const char *wanted, uint32_t type)
{
    int fd = open_in_root(root, wanted);
    if (fd != -ENOENT)
        return fd;
    struct path path;
    if (!span_copy_string(SPAN_OF(path.text), bytes_of_string(wanted)))
        return -ENAMETOOLONG;
    for (size_t start = 0, symlinks = 0; path.text[start];) {
        size_t end = start + strcspn(&path.text[start], "/");
        size_t next = end + strspn(&path.text[end], "/");
        bool replaced =
            TRY(make_component(root, &path, start, end, path.text[next] ? S_IFDIR : type));
        if (replaced && ++symlinks > SYMLINKS_MAX)
            return -ELOOP;
        start = replaced ? 0 : next;
    }
    return open_in_root(root, path.text);
}
