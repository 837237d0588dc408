/*
 * Sending, blocking and taking signals. Nothing here blocks unless it says so, so timers and
 * watches may send. Senders check no permission; signal_permitted does.
 */
#pragma once

#include "abi/linux/signal.h"
#include "sentry/core/wait.h"

struct process;
struct process_group;
struct task;

#define SIGNALS_UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

struct queued_signal {
    struct list_link link;
    struct linux_siginfo info;
    /*
     * Set only in an entry that its sender owns. It runs once the entry is off the queue: with the
     * copy that will be delivered, which it may edit, or with NULL if the signal was discarded.
     */
    void (*taken)(struct queued_signal *entry, struct linux_siginfo *info);
};

struct signal_queue {
    signal_set pending;
    struct list entries; /* a pending signal has none if memory ran out */
};

/* Shared by CLONE_SIGHAND. */
struct signal_handlers {
    struct refcount references;
    struct linux_sigaction actions[LINUX_SIGNAL_MAX]; /* signal n is at n - 1 */
};

struct task_signals {
    struct signal_queue queue;
    signal_set blocked;
    signal_set awaited; /* blocked, but sigtimedwait is waiting for them */
    signal_set saved;   /* the mask to go back to, if `has_saved` */
    bool has_saved;
    struct linux_stack alternate_stack;
    uint64_t trap_number, error_code, fault_address; /* of the last fault */
};

struct process_signals {
    struct signal_queue queue;
    struct signal_handlers *handlers;
    size_t forks_in_progress;
    signal_set sent_during_fork; /* to many processes at once, so a new child gets them too */
};

static inline bool signal_is_valid(int signal)
{
    return signal >= 1 && signal <= LINUX_SIGNAL_MAX;
}

static inline struct linux_siginfo siginfo_from_kernel(int signal)
{
    return (struct linux_siginfo){.signal = signal, .code = SI_KERNEL};
}

/* With the sender's process id and real user. `code` is SI_USER or the like. */
struct linux_siginfo siginfo_from_task(const struct task *sender, int signal, int code);

/* Between the guest's full-size structure and ours. May block. */
int siginfo_copy_out(uaddr to, const struct linux_siginfo *info);
int siginfo_copy_in(struct linux_siginfo *info, uaddr from);

/* They give -EAGAIN if a real-time signal cannot be queued. A zombie takes any signal. */
int signal_task(struct task *task, const struct linux_siginfo *info);
int signal_process(struct process *process, const struct linux_siginfo *info);

/* As signal_process, but `task` has first claim, and its mask decides if the signal is dropped. */
int signal_process_of(struct task *task, const struct linux_siginfo *info);

/* As signal_process, for a signal that goes to many: a child that is being forked gets it too. */
int signal_process_among_many(struct process *process, const struct linux_siginfo *info);

/* From the kernel, to every member. */
void signal_group(struct process_group *group, int signal);

/* As for a fault: if the task blocks or ignores the signal, it gets the default action. */
void signal_force(struct task *task, const struct linux_siginfo *info);

/*
 * Queues an entry of the caller's own, with `info` and `taken` set, for `task` or, if `shared`,
 * for its process. It must not be queued already. False if the signal was dropped at once, as an
 * ignored one is; then `taken` is not called.
 */
bool signal_send_entry(struct task *task, bool shared, struct queued_signal *entry);

static inline bool signal_entry_is_queued(const struct queued_signal *entry)
{
    return list_is_linked(&entry->link);
}

/* Takes the entry back, without calling `taken`. Accepts one that is not queued. */
void signal_cancel_entry(struct process *process, struct queued_signal *entry);

/* Whether kill(2) would let `sender` do this. */
bool signal_permitted(const struct task *sender, const struct task *target, int signal);

/* What a terminal asks before it sends SIGTTIN or SIGTTOU. */
bool signal_is_blocked_or_ignored(const struct task *task, int signal);

/* For /proc. */
signal_set signals_ignored(const struct process *process);
signal_set signals_caught(const struct process *process);

/* The rest is for the current task only. */
void signal_set_mask(struct task *task, signal_set blocked);

/*
 * For ppoll and its like. The first installs the guest's mask until the call ends, and does nothing
 * for a null one; it may block. Pass the call's result through the second: if that says that the
 * call was interrupted, the mask stays until the signal has been delivered.
 */
int signal_begin_temporary_mask(struct task *task, uaddr mask, size_t size);
int64_t signal_end_temporary_mask(struct task *task, int64_t result);

/* Takes the next pending signal in `wanted`, blocked or not. False if there is none. */
bool signal_take(struct task *task, signal_set wanted, struct linux_siginfo *info);
