/*
 * The life of a task: it is created, given what it needs, published, and started. Its fiber runs it
 * until it is killed, and then exits. It stays a zombie until it is released.
 */
#pragma once

#include "sentry/kernel/task.h"

/* With default signal actions unless `handlers` is given. These two give NULL without memory. */
struct process *process_create(struct kernel *kernel, struct signal_handlers *handlers);
struct task *task_create(struct process *process, struct credentials *credentials);

/* Takes over both references. */
void task_set_memory(struct task *task, struct mm *mm, struct context *context);

/* Drops its memory, context, descriptors and directories. May block. */
void task_drop_resources(struct task *task);

/*
 * Gives the task the free id `tid` and a fiber, and adds it to its process. A leader's process
 * becomes visible with it. `creator` is NULL for one from outside. Never blocks.
 */
int task_publish(struct task *task, int tid, struct task *creator, uint64_t clone_flags);
void task_start(struct task *task);

/* The same for one from an image. A process's first task leads it, and a zombie gets no fiber. */
int task_publish_loaded(struct task *task, int tid, bool zombie);

/* The body of a task's fiber. It owns a reference. */
void task_run(void *argument);

/* Sleeps, whatever signals are pending, until task_wake. It may return early. */
void task_pause(struct task *task);
void task_wake(struct task *task);

/* As task_pause, at a point where the task can be saved. Its writes to memory must be flushed. */
void task_park(struct task *task, enum stage_point point);

/* These make a thread, or all of them, exit soon. `status` is as wait gives it. Never block. */
void task_kill(struct task *task, int status);
void process_kill(struct process *process, int status);

/* Fixes its status and makes it deaf to signals, but kills no thread. */
void process_mark_exiting(struct process *process, int status);

/* SIGKILL for a process that is exiting: ends a core dump, and stops for a tracer. */
void process_hasten_exit(struct process *process);

/* Kills the current task's other threads and waits for them. False if it was killed itself. */
bool task_end_other_threads(struct task *task);

/* Tells a joiner and a vfork parent that the current task is done with its memory. May block. */
void task_leave_memory(struct task *task);

/* The last act of a task's fiber. May block. */
void task_exit(struct task *task);

/* Reaps a zombie, and with a leader its process. It may free the task. Never blocks. */
void task_release(struct task *task);

/* Deals with a zombie that is not traced, or no longer: releases it, or tells its parent. */
void task_announce_death(struct task *task);

/* Wakes the parent's waits, and sends it SIGCHLD for a stop or continuation if it wants that. */
void notify_of_stop(struct task *parent, struct task *child, int code, int signal);

/* Fills `code` and `child.status` in from a status as wait gives it. */
void siginfo_set_exit(struct linux_siginfo *info, int status);

/* Moves `child` to a thread of another process, or with NULL to none. */
void process_set_parent(struct process *child, struct task *parent);

void task_uncount_user(struct task *task);

/* Whether the task's user would have more than RLIMIT_NPROC allows, with `more` further tasks. */
bool task_limit_exceeded(struct task *task, size_t more);

/* Ends a task's process, whose address space the host has taken, as its OOM killer does. */
void task_lose_memory(void *owner);
