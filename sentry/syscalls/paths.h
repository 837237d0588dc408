/* Path arguments, for every handler that takes one. */
#pragma once

#include "sentry/vfs/walk.h"

struct task;

/* A path copied in from the guest. `name` is what the VFS takes. */
struct path_argument {
    struct pathname name;
    char *long_text;
    char short_text[256];
};

void path_argument_free(struct path_argument *argument);
#define SCOPED_PATH_ARGUMENT(name) \
    __attribute__((cleanup(path_argument_free))) struct path_argument name = {0}

/* Copies the text in, and finds `directory` (or AT_FDCWD) if it is relative. May block. */
int path_argument_get(struct task *task, int directory, uaddr text, struct path_argument *argument);

/* Its two steps. The first gives the length of the text, and may block. */
int path_argument_copy_text(struct task *task, uaddr text, struct path_argument *argument);
int path_argument_start_at(struct task *task, int directory, struct path_argument *argument);

/* Copies a path in and walks it. Heeds AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. May block. */
int resolve_at(struct task *task, int directory, uaddr text, uint32_t flags, struct path *path);

/* For a call that names its file by descriptor instead. Release `*file` on failure too. May block.
 */
int get_fresh_file(struct task *task, int fd, struct file **file);
