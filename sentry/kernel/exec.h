/* Replacing a task's program. All of this is for the current task, and may block. */
#pragma once

#include "sentry/kernel/task.h"
#include "sentry/loader/loader.h"

/*
 * `program` has its strings, path and file; `name` is the task's next one. A failure leaves the
 * task as it was, unless it has been killed.
 */
int task_exec(struct task *task, struct program *program, struct bytes name);

/* The same for a task that has no program yet and is not published. */
int task_load_first_program(struct task *task, struct program *program, struct bytes name);

/* Opens a path of the task that `argument` is. A program_opener. */
int exec_open(void *argument, const char *path, struct file **file);

/* What follows the last slash. */
struct bytes exec_name_of(const char *path);
