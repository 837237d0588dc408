/* Extended attributes. Each call comes in three forms: by path, by link and by descriptor. */
#include "sentry/vfs/xattr.h"

#include <sys/xattr.h>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/file.h"

struct target {
    bool is_descriptor;
    int fd;
    uaddr path;
    uint32_t flags;
};

static struct target by_path(uaddr path)
{
    return (struct target){.path = path};
}

static struct target by_link(uaddr path)
{
    return (struct target){.path = path, .flags = AT_SYMLINK_NOFOLLOW};
}

static struct target by_descriptor(int fd)
{
    return (struct target){.is_descriptor = true, .fd = fd};
}

static int resolve(struct task *task, struct target target, struct path *path)
{
    if (!target.is_descriptor)
        return resolve_at(task, AT_FDCWD, target.path, target.flags, path);
    OWNED(file) file = NULL;
    TRY(get_fresh_file(task, target.fd, &file));
    *path = path_take(&file->path);
    return 0;
}

struct xattr_name {
    char text[LINUX_XATTR_NAME_MAX + 1];
};

static int copy_name_in(struct xattr_name *name, uaddr from)
{
    int64_t length = copy_string_in(SPAN_OF(name->text), from);
    return length == 0 || length == -ENAMETOOLONG ? -ERANGE : (int)length;
}

/* A size of zero only asks for the length. */
static int64_t copy_result_out(uaddr to, size_t size, struct bytes storage, int64_t length)
{
    if (length < 0 || size == 0)
        return length;
    if ((size_t)length > size)
        return -ERANGE;
    TRY(copy_out(to, bytes_slice(storage, 0, (size_t)length)));
    return length;
}

static int64_t get(struct task *task, struct target target, uaddr name_address, uaddr to,
                   size_t size)
{
    struct xattr_name name;
    TRY(copy_name_in(&name, name_address));
    SCOPED_PATH(path);
    TRY(resolve(task, target, &path));
    uint8_t value[LINUX_XATTR_SIZE_MAX];
    return copy_result_out(to, size, BYTES_OF(value), xattr_get(&path, name.text, SPAN_OF(value)));
}

static int64_t list(struct task *task, struct target target, uaddr to, size_t size)
{
    SCOPED_PATH(path);
    TRY(resolve(task, target, &path));
    uint8_t names[LINUX_XATTR_SIZE_MAX];
    return copy_result_out(to, size, BYTES_OF(names), xattr_list(&path, SPAN_OF(names)));
}

static int set(struct task *task, struct target target, uaddr name_address, uaddr from, size_t size,
               int flags)
{
    if (flags & ~(XATTR_CREATE | XATTR_REPLACE))
        return -EINVAL;
    struct xattr_name name;
    TRY(copy_name_in(&name, name_address));
    if (size > LINUX_XATTR_SIZE_MAX)
        return -E2BIG;
    AUTO_FREE uint8_t *value = NEW_ARRAY(uint8_t, size);
    if (!value)
        return -ENOMEM;
    TRY(copy_in(span_make(value, size), from));
    SCOPED_PATH(path);
    TRY(resolve(task, target, &path));
    return xattr_set(&path, name.text, bytes_make(value, size), flags);
}

static int erase(struct task *task, struct target target, uaddr name_address)
{
    struct xattr_name name;
    TRY(copy_name_in(&name, name_address));
    SCOPED_PATH(path);
    TRY(resolve(task, target, &path));
    return xattr_remove(&path, name.text);
}

int64_t sys_getxattr(struct task *task, uaddr path, uaddr name, uaddr to, size_t size)
{
    return get(task, by_path(path), name, to, size);
}

int64_t sys_lgetxattr(struct task *task, uaddr path, uaddr name, uaddr to, size_t size)
{
    return get(task, by_link(path), name, to, size);
}

int64_t sys_fgetxattr(struct task *task, int fd, uaddr name, uaddr to, size_t size)
{
    return get(task, by_descriptor(fd), name, to, size);
}

int64_t sys_listxattr(struct task *task, uaddr path, uaddr to, size_t size)
{
    return list(task, by_path(path), to, size);
}

int64_t sys_llistxattr(struct task *task, uaddr path, uaddr to, size_t size)
{
    return list(task, by_link(path), to, size);
}

int64_t sys_flistxattr(struct task *task, int fd, uaddr to, size_t size)
{
    return list(task, by_descriptor(fd), to, size);
}

int64_t sys_setxattr(struct task *task, uaddr path, uaddr name, uaddr from, size_t size, int flags)
{
    return set(task, by_path(path), name, from, size, flags);
}

int64_t sys_lsetxattr(struct task *task, uaddr path, uaddr name, uaddr from, size_t size, int flags)
{
    return set(task, by_link(path), name, from, size, flags);
}

int64_t sys_fsetxattr(struct task *task, int fd, uaddr name, uaddr from, size_t size, int flags)
{
    return set(task, by_descriptor(fd), name, from, size, flags);
}

int64_t sys_removexattr(struct task *task, uaddr path, uaddr name)
{
    return erase(task, by_path(path), name);
}

int64_t sys_lremovexattr(struct task *task, uaddr path, uaddr name)
{
    return erase(task, by_link(path), name);
}

int64_t sys_fremovexattr(struct task *task, int fd, uaddr name)
{
    return erase(task, by_descriptor(fd), name);
}
