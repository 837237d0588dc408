/* Core files: "core" in the working directory, within RLIMIT_CORE. Both functions may block. */
#pragma once

#include "sentry/kernel/task.h"

/* Ends the current task's other threads, and gives whether there is a dump, even if cut short. */
bool core_dump_write(struct task *task, const struct linux_siginfo *info);

/* Each of those threads adds its registers as it exits. */
void core_dump_add_thread(struct task *task);
