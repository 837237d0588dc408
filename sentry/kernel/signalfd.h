/* Files from which the reading task takes its own pending signals. */
#pragma once

#include "sentry/kernel/task.h"
#include "sentry/vfs/file.h"

/* `flags` may have O_NONBLOCK. */
int signalfd_create(struct kernel *kernel, signal_set signals, uint32_t flags, struct file **file);

/* Gives -EINVAL for another kind of file. */
int signalfd_set_signals(struct file *file, signal_set signals);

extern const struct file_kind signalfd_kind;
