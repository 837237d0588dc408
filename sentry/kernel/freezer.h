/*
 * Stopping one container's tasks while the rest of the sandbox runs: for a pause, or for a
 * checkpoint. A guest cannot see it. A call that has to be unwound is run again afterwards, with
 * its old deadline and without the bytes that it had moved.
 */
#pragma once

#include "abi/linux/signal.h"
#include "platform/base/list.h"
#include "platform/base/text.h"

struct kernel;
struct process;
struct task;

/* Zeroed lets tasks run. */
struct freezer {
    bool frozen;    /* no task may run guest code */
    bool paused;    /* and that is to last beyond a checkpoint */
    bool unwinding; /* no task runs, and sleepers are being taken out of their waits */
    bool held;      /* no task moves at all, and what would change one waits in these lists */
    struct list signals;
    struct list timers; /* of struct clock_timer, by `overdue_link` */
};

/* Returns once none of them runs guest code. They can still be killed. May block. */
void freezer_freeze(struct kernel *kernel);
void freezer_thaw(struct kernel *kernel);

/*
 * Brings every task to a stage that can be saved, and holds it there. On failure `error` says why,
 * and they have been resumed. May block.
 */
int freezer_quiesce(struct kernel *kernel, struct text *error);

/* Gives a kernel that has no tasks yet the state that freezer_quiesce leaves. */
void freezer_hold(struct kernel *kernel);

/* Lets the tasks that were saved or loaded go on, unless the container is paused. May block. */
void freezer_resume(struct kernel *kernel);

/* The rest is for sentry/kernel. */

/* Ends the hold, and delivers what it has kept back. The tasks stay frozen. */
void freezer_release(struct kernel *kernel);

/* Keeps a signal until the hold ends. `task` is NULL for one to the whole process. */
int freezer_keep_signal(struct process *process, struct task *task,
                        const struct linux_siginfo *info);

/* For the current task once `caller.freezing` is set, between two calls. May block. */
void freezer_await_thaw(struct task *task);

/* The same as a call returns `result`. Gives what it would have given without the freezer. */
int64_t freezer_finish_call(struct task *task, int64_t result);

/* Waits, and then runs again the call that the current task's stage describes. May block. */
int64_t freezer_repeat_call(struct task *task);
