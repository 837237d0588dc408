/* Waiting for children and tracees. */
#pragma once

#include <sys/wait.h>

#include "sentry/kernel/task.h"

struct wait_request {
    idtype_t type; /* P_ALL, P_PID or P_PGID */
    int id;
    uint32_t options; /* as waitid's */
    bool wants_usage;
};

struct wait_result {
    struct linux_siginfo info; /* as waitid gives it; zero if nothing was ready under WNOHANG */
    int status;                /* as wait4 gives it */
    struct usage usage;
};

/* For the current task. May block. */
int children_wait(struct task *task, const struct wait_request *request,
                  struct wait_result *result);
