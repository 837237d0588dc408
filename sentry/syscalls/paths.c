#include "sentry/syscalls/paths.h"

#include "sentry/kernel/task.h"
#include "sentry/vfs/fdtable.h"

void path_argument_free(struct path_argument *argument)
{
    path_put(&argument->name.start);
    heap_free(argument->long_text);
}

int path_argument_copy_text(struct task *task, uaddr text, struct path_argument *argument)
{
    argument->name = pathname_make(task->fs, argument->short_text);
    int64_t length = copy_string_in(SPAN_OF(argument->short_text), text);
    if (length == -ENAMETOOLONG) {
        argument->name.text = argument->long_text = NEW_ARRAY(char, LINUX_PATH_MAX);
        if (!argument->long_text)
            return -ENOMEM;
        length = copy_string_in(span_make(argument->long_text, LINUX_PATH_MAX), text);
    }
    return (int)length;
}

int path_argument_start_at(struct task *task, int directory, struct path_argument *argument)
{
    if (directory == AT_FDCWD)
        return 0;
    const struct file *file = fdtable_peek(task->fds, directory);
    if (!file)
        return -EBADF;
    argument->name.start = path_take(&file->path);
    return 0;
}

int path_argument_get(struct task *task, int directory, uaddr text, struct path_argument *argument)
{
    TRY(path_argument_copy_text(task, text, argument));
    return argument->name.text[0] == '/' ? 0 : path_argument_start_at(task, directory, argument);
}

int resolve_at(struct task *task, int directory, uaddr text, uint32_t flags, struct path *path)
{
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, directory, text, &argument));
    uint32_t walk_flags =
        (flags & AT_SYMLINK_NOFOLLOW ? 0 : WALK_FOLLOW) | (flags & AT_EMPTY_PATH ? WALK_EMPTY : 0);
    return path_resolve(&argument.name, walk_flags, path);
}

int get_fresh_file(struct task *task, int fd, struct file **file)
{
    *file = fdtable_get(task->fds, fd);
    return *file ? path_refresh(&(*file)->path) : -EBADF;
}
