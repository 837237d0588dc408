/* Runs the syscall that a task's registers describe. */
#pragma once

#include <stdint.h>

struct task;

/* Both give the result or a negative errno, and may block. The second also logs the call. */
int64_t syscall_dispatch(struct task *task);
int64_t syscall_dispatch_traced(struct task *task);
