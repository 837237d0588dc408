/* Descriptors that name a process or one thread, also once its id has been used again. */
#pragma once

#include "sentry/kernel/task.h"
#include "sentry/vfs/file.h"

enum { LINUX_PIDFD_NONBLOCK = O_NONBLOCK, LINUX_PIDFD_THREAD = O_EXCL };

/* `thread` is NULL for the whole process. `flags` may have O_NONBLOCK. */
int pidfd_create(struct process *process, struct task *thread, uint32_t flags, struct file **file);

/* The thread or leader, borrowed. -EBADF for another kind of file, -ESRCH once it is reaped. */
int pidfd_target(const struct file *file, struct task **target);

bool pidfd_names_thread(const struct file *file);

extern const struct file_kind pidfd_kind;
