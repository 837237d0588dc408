/* Making threads and processes. */
#pragma once

#include <linux/sched.h>

#include "sentry/kernel/task.h"

struct clone_request {
    uint64_t flags; /* CLONE_ bits, without a signal */
    int exit_signal;
    uaddr stack; /* the child's stack pointer; null for the caller's own */
    uaddr parent_tid, child_tid, pidfd;
    uint64_t tls;
    int wanted_tid; /* zero for any */
};

/* For the current task. Gives the child's id. May block. */
int task_clone(struct task *task, const struct clone_request *request);

/* The end of a vfork that made `tid`: waits until the child execs or exits. */
void task_await_vfork_child(struct task *task, int tid);

/* unshare(2), for the current task. May block. */
int task_unshare(struct task *task, uint64_t flags);
