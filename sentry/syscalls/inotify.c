/* Watching files for changes. */
#include "sentry/vfs/inotify.h"

#include <sys/inotify.h>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/fdtable.h"

#define KNOWN_BITS                                                                           \
    (IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW | \
     IN_EXCL_UNLINK | IN_MASK_ADD | IN_MASK_CREATE | IN_ISDIR | IN_ONESHOT)

int64_t sys_inotify_init1(struct task *task, uint32_t flags)
{
    if (flags & ~(IN_CLOEXEC | IN_NONBLOCK))
        return -EINVAL;
    OWNED(file) file = NULL;
    TRY(inotify_create(task->kernel->vfs, flags, &file));
    return fdtable_install(task->fds, file, flags & IN_CLOEXEC);
}

int64_t sys_inotify_init(struct task *task)
{
    return sys_inotify_init1(task, 0);
}

int64_t sys_inotify_add_watch(struct task *task, int fd, uaddr text, uint32_t mask)
{
    if (mask == 0 || (mask & ~KNOWN_BITS))
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    if (!file_is_inotify(file) || ((mask & IN_MASK_ADD) && (mask & IN_MASK_CREATE)))
        return -EINVAL;
    SCOPED_PATH(path);
    TRY(resolve_at(task, AT_FDCWD, text, mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0, &path));
    struct inode *inode = path_inode(&path);
    if ((mask & IN_ONLYDIR) && !inode_is_directory(inode))
        return -ENOTDIR;
    TRY(inode_permission(inode, MAY_READ));
    return inotify_watch(file, inode, mask);
}

int64_t sys_inotify_rm_watch(struct task *task, int fd, int descriptor)
{
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    return file_is_inotify(file) ? inotify_unwatch(file, descriptor) : -EINVAL;
}
