/* What the parts of signal handling need from each other: queues, actions, stops and frames. */
#pragma once

#include "sentry/kernel/task.h"

#define SIGNALS_STOPPING \
    (SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))
#define SIGNALS_HARMLESS \
    (SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH))
#define SIGNALS_SYNCHRONOUS                                                                \
    (SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGTRAP) | \
     SIGNAL_BIT(SIGFPE) | SIGNAL_BIT(SIGSYS))
#define SIGNALS_DUMPING                                                                      \
    (SIGNALS_SYNCHRONOUS | SIGNAL_BIT(SIGQUIT) | SIGNAL_BIT(SIGABRT) | SIGNAL_BIT(SIGXCPU) | \
     SIGNAL_BIT(SIGXFSZ))

static inline struct linux_sigaction *signal_action(const struct process *process, int signal)
{
    return &process->signals.handlers->actions[signal - 1];
}

static inline signal_set signals_pending(const struct task *task)
{
    return task->signals.queue.pending | task->process->signals.queue.pending;
}

static inline bool result_asks_for_restart(int64_t result)
{
    return result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK;
}

/* A copy, or default actions for NULL. Gives NULL without memory. */
struct signal_handlers *signal_handlers_create(const struct signal_handlers *original);
void signal_handlers_put(struct signal_handlers *handlers);
DEFINE_OWNED(signal_handlers, signal_handlers_put);

/* As exec leaves them: only what is ignored stays. */
void signal_handlers_reset(struct signal_handlers *handlers);

/* Whether the signal would do nothing, by default or by SIG_IGN. */
bool signal_action_ignores(const struct process *process, int signal);

/* sigaction(2) for a signal that can be caught. */
void signal_set_action(struct process *process, int signal, struct linux_sigaction action);

/* Gives -EAGAIN if a real-time signal's details must be kept and cannot be. */
int signal_queue_add(struct signal_queue *queue, struct process *process,
                     const struct linux_siginfo *info);
void signal_queue_discard(struct signal_queue *queue, struct kernel *kernel, signal_set signals);

/* From the queues of the process and of all its threads. */
void signals_discard(struct process *process, signal_set signals);

/* As from a parent pid namespace, whose SIGKILL and SIGSTOP also reach process 1. */
void signal_from_outside(struct process *process, int signal);

/* Interrupts other threads for the process's pending signals in `signals`, which `task` leaves. */
void signals_hand_over(struct task *task, signal_set signals);

/* Recomputes `caller.interrupted`, for the current task or one that has not started. */
void task_update_interrupted(struct task *task);

/* Job control. Only the last two may block. */
void process_begin_stop(struct process *process, int signal);
void process_continue(struct process *process);
void task_request_stop(struct task *task);
void task_cancel_stop(struct task *task);
void task_join_stop(struct task *task);
void task_await_continuation(struct task *task);

/*
 * Acts on all that is pending, and settles an interrupted call. Afterwards the task is not
 * interrupted, unless it has been killed. May block.
 */
void signals_deliver(struct task *task);

/* Does what the action of a signal that has been taken says. May block. */
void signal_act(struct task *task, const struct linux_siginfo *info);

/* Ends the current task's process as the signal's default action does. May block. */
void signal_terminate(struct task *task, const struct linux_siginfo *info);

/* Sets the current task up to run a handler; `mask` is what it will return to. May block. */
int frame_push(struct task *task, const struct linux_siginfo *info,
               const struct linux_sigaction *action, signal_set mask);

/* rt_sigreturn(2), with an error for a bad frame. May block. */
int frame_pop(struct task *task);

/* The two halves of sigaltstack(2). */
struct linux_stack alternate_stack_get(struct task *task);
int alternate_stack_set(struct task *task, struct linux_stack stack);
