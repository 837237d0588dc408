/*
 * The kernel as one container has it: what all of the container's tasks share. It is a value, so a
 * test can have its own. Start from zero, call kernel_init, then fill the first group of fields in.
 *
 * The containers of a pod each have one, and point at the parts that they share. Files and sockets
 * pass between them, so a kernel must stay in place for as long as any of them does.
 */
#pragma once

#include "platform/base/tree.h"
#include "sentry/core/wait.h"
#include "sentry/kernel/control_group.h"
#include "sentry/kernel/freezer.h"
#include "sentry/kernel/futex.h"
#include "sentry/kernel/ipc.h"
#include "sentry/kernel/load.h"
#include "sentry/kernel/system.h"

enum { PID_MAX_LOWEST = 301, PID_LIMIT = 4194304 }; /* what pid_max can be */

struct task;

/* The processes that can name each other, as in a pid namespace. */
struct id_table {
    /* Keyed by id. An id is given out again only when it is in none of them. */
    struct tree tasks;     /* of struct task, by `table_link`; zombies too */
    struct tree processes; /* of struct process, by `table_link`; zombies too */
    struct tree groups;
    struct tree sessions;
    int last_pid;
    int pid_max;

    struct process *init; /* process 1, which adopts orphans; NULL before it and once it exits */
    bool halting;         /* process 1 has exited, so no other can start */
};

struct kernel {
    struct platform *platform;
    struct vfs *vfs;
    struct network *network;
    int64_t (*dispatch)(struct task *task);          /* runs the syscall in the task's registers */
    const struct residence_source *residence_source; /* may be NULL */
    bool patch_calls;
    size_t task_limit; /* as a cgroup's pids.max; zero for none */
    struct control_group group;

    /* Its own at first. Before it has a task, any may be changed to another kernel's. */
    struct id_table *ids;
    struct ipc *ipc;
    struct system_names *names;
    struct futex_table *futexes;
    struct {
        struct id_table ids;
        struct ipc ipc;
        struct system_names names;
        struct futex_table futexes;
    } own;

    struct list_link ipc_link;
    struct freezer freezer;
    bool closed; /* the container is ending, so nothing more can be launched in it */

    /* Of /proc/sys, those that a guest has written, up to a NULL. There are fewer than this. */
    const struct synthetic_entry *written_settings[64];

    struct load load;
    uint64_t resident_sum; /* what residence_of_all last found */
    int64_t resident_sum_expiry;

    size_t task_count; /* those in `ids` that are this container's */
    uint64_t tasks_created;
    uint64_t queued_signals;          /* counted against RLIMIT_SIGPENDING */
    struct wait_queue signal_arrived; /* POLLIN for every signal that is queued */
    size_t running_fibers;            /* tasks that still hold resources */
    struct wait_queue drained;        /* woken as each of those ends */
    struct tree users;                /* how many tasks each user has, for RLIMIT_NPROC */
};

void kernel_init(struct kernel *kernel, struct platform *platform);

/* Changes `ipc`. */
void kernel_use_ipc(struct kernel *kernel, struct ipc *ipc);

/* Borrowed until the next release point, or NULL. They find zombies too. */
struct task *kernel_find_task(struct kernel *kernel, int tid);
struct process *kernel_find_process(struct kernel *kernel, int pid);

/* The one with the lowest id at or above `id`, for walks that block between steps. */
struct task *kernel_next_task(struct kernel *kernel, int id);
struct process *kernel_next_process(struct kernel *kernel, int id);

bool kernel_id_is_free(const struct kernel *kernel, int id);

/* Gives an id that is not in use, or -EAGAIN. */
int kernel_allocate_id(struct kernel *kernel);

/* Waits until every task that was started has ended and released all that it held. May block. */
void kernel_drain(struct kernel *kernel);
