/* How credentials change: at exec, and when a task sets its ids. */
#pragma once

#include "sentry/core/credentials.h"

struct task;

/* What exec knows of the ELF file and of the task. */
struct exec_privileges {
    uint32_t mode, owner, group;
    struct bytes file_capabilities; /* the security.capability attribute; may be empty */
    bool nosuid;                    /* the mount's flag */
    bool no_new_privileges;
    bool watched; /* traced by a task without CAP_SYS_PTRACE, or sharing its fs_context */
};

/*
 * The credentials that the program gets. `secure` is AT_SECURE; the program is then not dumpable
 * and loses its parent-death signal.
 */
int privileges_for_exec(const struct credentials *old, const struct exec_privileges *exec,
                        struct credentials **next, bool *secure);

/* Gives the running task new credentials, taking a reference of its own. Never blocks. */
void privileges_install(struct task *task, struct credentials *next);
