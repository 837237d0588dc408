/*
 * Processor time. The host counts it for each address space; a process keeps the sum over the
 * spaces it has had, and shares it out among its threads by how long each ran guest code.
 * Reading the time of a live process is a host call, so it is done only on demand.
 */
#pragma once

#include "abi/linux/resource.h"
#include "abi/wire/ninep.h"
#include "platform/platform.h"
#include "platform/sched/clock.h"

struct process;
struct task;

struct usage {
    struct cpu_time time;
    uint64_t peak_resident; /* in bytes; estimated from what was mapped */
};

/* Zeroed is a new thread's. */
struct task_usage {
    struct cpu_time time;
    const struct context *context; /* only to notice that exec has replaced it */
    int64_t running_counted;       /* how much of that context's running time `time` covers */
};

struct process_usage {
    struct usage own;
    struct usage children;            /* those that it has waited for, with theirs */
    const struct space *space;        /* only to notice that exec has replaced it */
    struct cpu_time space_counted;    /* how much of that space's time `own` covers */
    int64_t departed_running;         /* not yet counted, of threads that have ended */
    bool borrows_space;               /* as a vfork child does: the host's count is not its own */
    struct ninep_residence residence; /* as usage_own_rusage last found it */
    int64_t residence_expiry;
    int64_t shares_expiry;           /* until when the threads' times need no new sample */
    struct ninep_residence measured; /* as residence_of last found it */
    int64_t measured_expiry;
};

/*
 * Until when a figure that has just been taken may be used again. Taking one costs time for each
 * thread, so with many threads, asking about each of them would otherwise take quadratic time.
 */
int64_t usage_expiry(const struct process *process);

/* These also serve zombies. */
struct usage usage_of_process(struct process *process);
struct usage usage_of_task(struct task *task);

/* The process's own and its children's together, as wait4 reports it. */
struct usage usage_with_children(struct process *process);

/* Adds what a zombie used to its parent's count of children. */
void usage_reap(struct process *parent, struct process *child);

struct linux_rusage usage_to_rusage(struct usage usage);

/* For the running task or its whole process, with the host's figures for memory. May block. */
struct linux_rusage usage_own_rusage(struct task *task, bool whole_process);

static inline int64_t nanoseconds_to_ticks(int64_t nanoseconds)
{
    return nanoseconds / (SECOND / LINUX_TICKS_PER_SECOND);
}

/* The task is about to give up its context. `last` says that its process leaves the space too. */
void usage_leave_space(struct task *task, bool last);
