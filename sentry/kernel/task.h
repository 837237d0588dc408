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
#include "sentry/kernel/stage.h"
#include "sentry/kernel/timers.h"
#include "sentry/kernel/tracing.h"
#include "sentry/kernel/usage.h"

enum { TASK_NAME_BYTES = 16 };

/* The values of PR_GET_DUMPABLE. */
enum { DUMPABLE_BY_NOBODY, DUMPABLE_BY_USER };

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
    int tid;
    enum task_state state;
    bool started;      /* may run guest code */
    bool killed;       /* must exit, whatever its signals are */
    bool stop_pending; /* must join its process's stop */

    struct refcount references;
    struct tree_link table_link;
    struct list_link thread_link;
    struct user_tasks *counted_in;
    bool over_task_limit; /* a change of user broke RLIMIT_NPROC, so exec fails */
    char name[TASK_NAME_BYTES];
    int64_t start_time; /* monotonic */
    int exit_status;    /* as wait gives it */
    struct task_signals signals;
    struct restart restart;
    struct stage stage;
    bool parked;                /* at its stage, and not woken since */
    bool has_turn;              /* may run its unwound call again, though the rest are frozen */
    struct tree_link turn_link; /* while it awaits that */
    struct tracing tracing;
    struct mutex context_lent; /* held by another fiber that is using its context */
    uaddr set_child_tid;
    uaddr clear_child_tid;
    struct task *vfork_parent; /* sleeps until this task execs or exits */
    struct task *vfork_child;  /* the same link, from the other end */
    bool has_been_parent;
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
    struct task *leader;   /* perhaps a zombie; NULL once the process has been reaped */
    struct list threads;   /* of struct task, by `thread_link`, until each is reaped */
    size_t live_threads;   /* those that are not yet zombies */
    size_t active_threads; /* those that have not begun to exit */
    struct wait_queue exited;

    struct process *parent;     /* NULL if it was started from outside */
    struct task *parent_thread; /* the thread of `parent` that it belongs to */
    struct list children;       /* of struct process, by `sibling_link` */
    struct list_link sibling_link;
    struct list tracees;             /* of all its threads */
    struct wait_queue child_changed; /* a child or tracee has something to report */
    process_exited *on_exit;
    void *on_exit_argument;
    /* Set for the job of a shell outside, which keeps its group from being orphaned. */
    void (*on_stop)(void *on_exit_argument, int signal);

    struct process_group *group; /* NULL once the process has been reaped */
    struct list_link group_link;
    struct controlling_terminal *terminal; /* its session's, or NULL */

    struct process_signals signals;
    int exit_signal;
    uint64_t parent_execs; /* its parent's `execs` when that signal was chosen */
    bool exiting;          /* all its threads have been told to exit, with `exit_status` */
    int exit_status;       /* as wait gives it */
    struct task *ending;   /* a thread that execs or dumps core, and waits for the others to end */
    int stop_signal;       /* set from when a stop begins until SIGCONT */
    size_t threads_to_stop;
    bool stopped;         /* every thread has joined the stop */
    bool stop_reportable; /* wait has yet to tell of the stop */
    bool continue_reportable;
    struct core_dump *core; /* while one is being written */
    bool kill_is_kept;      /* it is killed once the freezer's hold ends */
    bool unkillable;        /* process 1 gets only the signals that it has a handler for */
    bool shares_memory;     /* with another process, by CLONE_VM */
    /* Execs that have chosen new privileges and not yet taken them: nobody may get a hold now. */
    size_t privileged_execs;
    uint64_t execs; /* how many it has made; its threads have one address space between two */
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

/* Changes only the flags that a guest may. */
static inline void registers_set_flags(struct cpu_registers *registers, uint64_t flags)
{
    registers->rflags =
        (registers->rflags & ~(uint64_t)RFLAGS_USER_MASK) | (flags & RFLAGS_USER_MASK);
}

static inline bool task_has_exited(const struct task *task)
{
    return task->state >= TASK_EXITING;
}

/* As wait gives it, for a task that has been killed. */
static inline int task_final_status(const struct task *task)
{
    return task->process->exiting ? task->process->exit_status : task->exit_status;
}

static inline int process_parent_id(const struct process *process)
{
    return process->parent ? process->parent->pid : 0;
}

/* One of R, S, D, T, t, Z and X, as /proc shows it. */
char task_state_letter(const struct task *task);

/* The id of the thread that traces it, or zero. */
int task_tracer_id(const struct task *task);

/* How many tasks have this real user, for RLIMIT_NPROC. */
size_t kernel_user_task_count(struct kernel *kernel, uint32_t user);

/* Call after changing the task's real user. */
void task_recount_user(struct task *task);

/*
 * Copies in a task's memory for a debugger. They pass protections if one of its threads is the
 * caller or is stopped for a tracer. They give the bytes moved, or -EFAULT. May block.
 */
int64_t task_force_read(struct task *task, uaddr from, struct span to);
int64_t task_force_write(struct task *task, uaddr to, struct bytes from);

enum access_identity {
    ACCESS_BY_REAL_IDS,      /* ptrace and its like */
    ACCESS_BY_FILESYSTEM_IDS /* files in /proc */
};

/* Whether the current caller may look into or control `target`, by ptrace's rules. */
bool task_may_access(const struct task *target, enum access_identity identity);
