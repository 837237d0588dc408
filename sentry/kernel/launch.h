/*
 * Starting a process from outside the sandbox. The first one is process 1: when it exits, every
 * other is killed. Each has no parent and leads a session of its own.
 */
#pragma once

#include "platform/base/text.h"
#include "sentry/kernel/bpf.h"
#include "sentry/kernel/task.h"

/* Everything is borrowed; the process takes references of its own. */
struct launch {
    const char *program;             /* looked up in PATH; NULL for the first argument */
    const char *const *arguments;    /* ends with NULL */
    const char *const *environment;  /* ends with NULL */
    struct credentials *credentials; /* before the exec, which then changes them as Linux does */
    struct fs_context *fs;           /* its root, working directory and umask */
    struct fdtable *fds;
    struct limits limits;
    bool no_new_privileges;
    struct bpf_program seccomp; /* of length zero for no filter */
    process_exited *on_exit;
    void *on_exit_argument;
};

/*
 * Finds and loads the program, and gives a reference to a process that does not run yet. On failure
 * `error` says why in one line. The fiber must have a caller. May block.
 */
int launch_prepare(struct kernel *kernel, const struct launch *launch, struct process **process,
                   struct text *error);

/* Lets a prepared process run. Its task is charged to the budget in force at launch_prepare. */
void launch_start(struct process *process);

/*
 * Signals it as from a parent pid namespace, so process 1 can be killed and stopped; SIGKILL also
 * ends one that was never started. Gives -ESRCH once it has exited. Never blocks.
 */
int launch_signal(struct process *process, int signal);

/* The same for every process of the container. */
void launch_signal_all(struct kernel *kernel, int signal);
