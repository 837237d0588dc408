/* Listing directories, and a task's working directory, root and umask. */
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/dentry.h"
#include "sentry/vfs/fdtable.h"

enum { LISTING_BYTES_MAX = 32768 };

static int64_t list_directory(struct task *task, int fd, uaddr to, uint32_t size, bool old_format)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    uint8_t storage[LISTING_BYTES_MAX] __attribute__((uninitialized));
    int64_t start = file->position;
    int64_t length = TRY(file_list(file, span_up_to(SPAN_OF(storage), size), old_format));
    if (copy_out(to, bytes_up_to(BYTES_OF(storage), (size_t)length)) == 0)
        return length;
    file->position = start;
    return -EFAULT;
}

int64_t sys_getdents(struct task *task, int fd, uaddr to, uint32_t size)
{
    return list_directory(task, fd, to, size, true);
}

int64_t sys_getdents64(struct task *task, int fd, uaddr to, uint32_t size)
{
    return list_directory(task, fd, to, size, false);
}

int64_t sys_getcwd(struct task *task, uaddr to, size_t size)
{
    const struct fs_context *context = task->fs;
    if (dentry_is_deleted(context->cwd.dentry))
        return -ENOENT;
    SCOPED_TEXT(text);
    if (!path_is_under(&context->cwd, &context->root))
        text_append(&text, bytes_of_string("(unreachable)"));
    path_append_names(&context->cwd, &context->root, &text);
    if (text.failed)
        return -ENOMEM;
    struct bytes terminated = bytes_make(text.data, text.length + 1);
    if (terminated.length > LINUX_PATH_MAX)
        return -ENAMETOOLONG;
    if (terminated.length > size)
        return -ERANGE;
    TRY(copy_out(to, terminated));
    return (int64_t)terminated.length;
}

int64_t sys_chdir(struct task *task, uaddr text)
{
    SCOPED_PATH(path);
    TRY(resolve_at(task, AT_FDCWD, text, 0, &path));
    return fs_context_change_directory(task->fs, &path);
}

int64_t sys_fchdir(struct task *task, int fd)
{
    OWNED(file) file = fdtable_get_any(task->fds, fd);
    return file ? fs_context_change_directory(task->fs, &file->path) : -EBADF;
}

int64_t sys_chroot(struct task *task, uaddr text)
{
    SCOPED_PATH(path);
    TRY(resolve_at(task, AT_FDCWD, text, 0, &path));
    if (!inode_is_directory(path_inode(&path)))
        return -ENOTDIR;
    TRY(inode_permission(path_inode(&path), MAY_EXECUTE));
    return caller_capable(CAP_SYS_CHROOT) ? fs_context_change_root(task->fs, &path) : -EPERM;
}

int64_t sys_umask(struct task *task, uint32_t mask)
{
    uint32_t old = task->fs->umask;
    task->fs->umask = mask & ACCESSPERMS;
    return old;
}
