/*
 * Tasks, which are guest threads, and the processes that they form. Each task runs in a fiber.
 *
 * A reference keeps only the structure, its credentials and its process. Once a task starts to exit
 * its `mm`, `fds`, `fs` and context become NULL, so whoever looks at another task tests them, and
 * takes references of its own before it blocks.
 */
#pragma once

#include "sentry/core/credentials.h"
#include "sentry/kernel/kernel.h"
#include "sentry/kernel/limits.h"
#include "sentry/kernel/restart.h"
#include "sentry/kernel/scheduling.h"
#include "sentry/kernel/session.h"
#include "sentry/kernel/signal.h"
#include "sentry/kernel/timers.h"
#include "sentry/kernel/usage.h"

enum { TASK_NAME_BYTES = 16 };

enum task_state {
    TASK_ALIVE,
    TASK_STOPPED, /* by job control */
    TASK_TRACED,  /* stopped for its tracer */
    TASK_EXITING,
    TASK_ZOMBIE,
    TASK_DEAD, /* reaped: no id finds it */
};

struct task {
    struct caller caller;
    struct kernel *kernel;
    struct process *process;
    struct mm *mm;
    struct fdtable *fds;
    struct fs_context *fs;
    struct seccomp_filter *seccomp; /* the newest filter, or NULL */
    struct tracing *tracing;        /* NULL unless it is being traced */
    int tid;
    enum task_state state;
    bool killed;       /* must exit, whatever its signals are */
    bool stop_pending; /* must join its process's stop */

    struct refcount references;
    struct tree_link table_link;
    struct list_link thread_link;
    struct user_tasks *counted_in;
    char name[TASK_NAME_BYTES];
    int64_t start_time; /* monotonic */
    int exit_status;    /* as wait gives it */
    struct task_signals signals;
    struct restart restart;
    uaddr clear_child_tid;
    struct task *vfork_parent; /* sleeps until this task execs or exits */
    struct wait_queue exited;
    struct task_futexes futexes;
    struct task_usage usage;
    struct scheduling scheduling;
    struct semaphore_undo *semaphore_undo;

    /* What prctl and personality set. */
    int parent_death_signal;
    int seccomp_mode;
    bool no_new_privileges;
    uint32_t personality;
};

/* Runs once a process without a parent has ended. `status` is as wait gives it. May not block. */
typedef void process_exited(void *argument, int status);

struct process {
    struct refcount references;
    struct kernel *kernel;
    struct tree_link table_link;
    int pid;
    struct task *leader; /* perhaps a zombie; NULL once the process has been reaped */
    struct list threads; /* of struct task, by `thread_link`, until each is reaped */
    size_t live_threads; /* those that are not yet zombies */

    struct process *parent;     /* NULL if it was started from outside */
    struct task *parent_thread; /* the thread of `parent` that it belongs to */
    struct list children;       /* of struct process, by `sibling_link` */
    struct list_link sibling_link;
    struct list tracees;             /* of all its threads */
    struct wait_queue child_changed; /* a child or tracee has something to report */
    process_exited *on_exit;
    void *on_exit_argument;

    struct process_group *group; /* NULL once the process has been reaped */
    struct list_link group_link;
    struct controlling_terminal *terminal; /* its session's, or NULL */

    struct process_signals signals;
    int exit_signal;
    bool exiting;         /* all its threads have been told to exit, with `exit_status` */
    int exit_status;      /* as wait gives it */
    struct task *ending;  /* a thread that execs or dumps core, and waits for the others to end */
    int stop_signal;      /* set from when a stop begins until SIGCONT */
    bool stopped;         /* every thread has joined the stop */
    bool stop_reportable; /* wait has yet to tell of the stop */
    bool continue_reportable;
    bool has_executed;
    bool is_subreaper;
    int oom_score_adj;
    struct limits limits;
    struct process_usage usage;
    struct process_timers timers;
};

/* Only in a task's fiber. */
static inline struct task *task_current(void)
{
    return CONTAINER_OF(caller_current(), struct task, caller);
}

/* NULL in a callback, and in a fiber of the Sentry's own. */
struct task *task_current_or_null(void);

/* Neither put blocks. */
struct task *task_take(struct task *task);
void task_put(struct task *task);
DEFINE_OWNED(task, task_put);
struct process *process_take(struct process *process);
void process_put(struct process *process);
DEFINE_OWNED(process, process_put);

/* Only while the task has a context. */
static inline struct cpu_registers *task_registers(struct task *task)
{
    return &task->caller.context->registers;
}

static inline bool task_has_exited(const struct task *task)
{
    return task->state >= TASK_EXITING;
}

static inline int process_parent_id(const struct process *process)
{
    return process->parent ? process->parent->pid : 0;
}

/* One of R, S, T, t, Z and X, as /proc shows it. */
char task_state_letter(const struct task *task);

/* The id of the thread that traces it, or zero. */
int task_tracer_id(const struct task *task);

/* How many tasks have this real user, for RLIMIT_NPROC. */
size_t kernel_user_task_count(struct kernel *kernel, uint32_t user);

/* Call after changing the task's real user. */
void task_recount_user(struct task *task);

enum access_identity {
    ACCESS_BY_REAL_IDS,      /* ptrace and its like */
    ACCESS_BY_FILESYSTEM_IDS /* files in /proc */
};

/* Whether the current caller may look into or control `target`, by ptrace's rules. */
bool task_may_access(const struct task *target, enum access_identity identity);
