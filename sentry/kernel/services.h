/* What futexes, accounting, timers, limits and IPC do at the turning points of a task's life. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kernel;
struct task;

/*
 * Once `child` has its process, and before it can run. `parent` is NULL for a process that nothing
 * forked, whose limits are already set. After a failure there is nothing to undo.
 */
int services_start_task(struct task *child, struct task *parent, uint64_t clone_flags);

/* In the task's fiber, after the other threads have gone, with its old memory. May block. */
void services_exec(struct task *task);

/*
 * In the task's fiber, with its memory and context still in place and before its id is cleared for
 * a joiner. `last` says that no other thread of the process will come here. May block.
 */
void services_exit_task(struct task *task, bool last);

/* Frees what outlives every task, unless another kernel shares it. May block. */
void services_halt(struct kernel *kernel);
