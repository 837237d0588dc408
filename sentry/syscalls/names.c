/* Making, removing and moving names. */
#include "sentry/vfs/names.h"

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/fdtable.h"

static int create(struct task *task, int directory, uaddr path, uint32_t mode, uint32_t device)
{
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, directory, path, &argument));
    return name_create(&argument.name, mode, device, NULL);
}

int64_t sys_mkdirat(struct task *task, int directory, uaddr path, uint32_t mode)
{
    return create(task, directory, path, S_IFDIR | (mode & (ACCESSPERMS | S_ISVTX)), 0);
}

int64_t sys_mkdir(struct task *task, uaddr path, uint32_t mode)
{
    return sys_mkdirat(task, AT_FDCWD, path, mode);
}

int64_t sys_mknodat(struct task *task, int directory, uaddr path, uint32_t mode, uint32_t device)
{
    uint32_t type = mode & S_IFMT ? mode & S_IFMT : S_IFREG;
    if (!S_ISREG(type) && !S_ISCHR(type) && !S_ISBLK(type) && !S_ISFIFO(type) && !S_ISSOCK(type))
        return S_ISDIR(type) ? -EPERM : -EINVAL;
    return create(task, directory, path, type | (mode & ALLPERMS), device);
}

int64_t sys_mknod(struct task *task, uaddr path, uint32_t mode, uint32_t device)
{
    return sys_mknodat(task, AT_FDCWD, path, mode, device);
}

int64_t sys_symlinkat(struct task *task, uaddr target_text, int directory, uaddr path)
{
    SCOPED_PATH_ARGUMENT(target);
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_copy_text(task, target_text, &target));
    TRY(path_argument_get(task, directory, path, &argument));
    return name_create_symlink(&argument.name, target.name.text);
}

int64_t sys_symlink(struct task *task, uaddr target, uaddr path)
{
    return sys_symlinkat(task, target, AT_FDCWD, path);
}

int64_t sys_linkat(struct task *task, int old_directory, uaddr old_path, int new_directory,
                   uaddr new_path, uint32_t flags)
{
    if (flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    /* Whoever was only handed a descriptor may not give its file a name. */
    const struct file *file = fdtable_peek(task->fds, old_directory);
    if ((flags & AT_EMPTY_PATH) && file && file->credentials != credentials_current() &&
        !caller_capable(CAP_DAC_READ_SEARCH))
        return -ENOENT;
    SCOPED_PATH(existing);
    TRY(resolve_at(task, old_directory, old_path,
                   flags & AT_SYMLINK_FOLLOW ? flags : flags | AT_SYMLINK_NOFOLLOW, &existing));
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, new_directory, new_path, &argument));
    return name_link(&argument.name, &existing);
}

int64_t sys_link(struct task *task, uaddr old_path, uaddr new_path)
{
    return sys_linkat(task, AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}

int64_t sys_unlinkat(struct task *task, int directory, uaddr path, uint32_t flags)
{
    if (flags & ~AT_REMOVEDIR)
        return -EINVAL;
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, directory, path, &argument));
    return flags ? name_remove_directory(&argument.name) : name_unlink(&argument.name);
}

int64_t sys_unlink(struct task *task, uaddr path)
{
    return sys_unlinkat(task, AT_FDCWD, path, 0);
}

int64_t sys_rmdir(struct task *task, uaddr path)
{
    return sys_unlinkat(task, AT_FDCWD, path, AT_REMOVEDIR);
}

int64_t sys_renameat2(struct task *task, int old_directory, uaddr old_path, int new_directory,
                      uaddr new_path, uint32_t flags)
{
    SCOPED_PATH_ARGUMENT(from);
    SCOPED_PATH_ARGUMENT(to);
    TRY(path_argument_get(task, old_directory, old_path, &from));
    TRY(path_argument_get(task, new_directory, new_path, &to));
    return name_rename(&from.name, &to.name, flags);
}

int64_t sys_renameat(struct task *task, int old_directory, uaddr old_path, int new_directory,
                     uaddr new_path)
{
    return sys_renameat2(task, old_directory, old_path, new_directory, new_path, 0);
}

int64_t sys_rename(struct task *task, uaddr old_path, uaddr new_path)
{
    return sys_renameat2(task, AT_FDCWD, old_path, AT_FDCWD, new_path, 0);
}
