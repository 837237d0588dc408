/* Tasks in a checkpoint, and the machine that they see. The freezer holds them meanwhile. */
#pragma once

#include "sentry/core/image.h"
#include "sentry/kernel/task.h"

/* Fills in what `image->launch` bounds, if there is one. The caller puts `sole_user`. */
int image_confine(struct image *image);

/* The processor's features, the clock and the host's names. It comes first. */
int machine_visit(struct image *image);

/* Every process and thread with its ids and family, so that others can name them. */
int tasks_visit(struct image *image);

/* All else about them: memory, registers, files, signals, timers, filters and tracers. */
int tasks_visit_resources(struct image *image);

/* Takes down whatever tasks were loaded, in place of freezer_resume. May block. */
void tasks_discard(struct kernel *kernel);

/* As image_object, once tasks_visit is done. They may have been reaped. */
int task_visit(struct image *image, struct task **object);
int process_visit(struct image *image, struct process **object);

/* Names a task that has not exited, or NULL, by its id. It takes no reference. */
int live_task_visit(struct image *image, struct task **task);

/* The rest is for sentry/kernel. */

/* The registers of a task that has its context, those of the FPU among them. */
int registers_visit(struct image *image, struct task *task);

/* A process's timers come before any of its signals. */
int process_signals_visit(struct image *image, struct process *process);
int task_signals_visit(struct image *image, struct task *task);

/*
 * Holds a loaded task to what the restoring command would let it come by: lowers its limits, and
 * refuses ids and capabilities beyond that.
 */
int task_confine_loaded(struct image *image, struct task *task, int tid);
