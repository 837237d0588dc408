/* The tracee's side of ptrace, and the link between the two. Stopping may block. */
#pragma once

#include "abi/linux/signal.h"
#include "abi/x86_64/registers.h"
#include "platform/base/list.h"
#include "sentry/kernel/stage.h"

struct task;

/* What wait reports of a stop at a call, under PTRACE_O_TRACESYSGOOD. */
enum { TRACED_CALL_REPORT = SIGTRAP | 0x80 };

enum resumption {
    RESUME_FREELY,
    RESUME_TO_SYSCALL,
    RESUME_EMULATING, /* stops at the entry to a call, and skips it */
};

/* Zeroed is not traced. */
struct tracing {
    struct task *tracer;
    struct list_link link; /* in the tracees of the tracer's process */
    uint32_t options;      /* PTRACE_O_ bits */
    bool seized;
    bool privileged; /* attached with CAP_SYS_PTRACE */
    enum resumption resumption;
    bool stepping;
    bool trap_pending; /* owes a PTRACE_EVENT_STOP */

    /* These describe the current stop. */
    int report; /* for wait, which clears it */
    struct linux_siginfo info;
    bool has_info;
    uint64_t message;
    bool listening;
    int resume_signal;
    bool was_continued; /* by SIGCONT, so a signal that it is resumed with cannot stop it */
};

void tracing_attach(struct task *tracee, struct task *tracer, bool seized, uint32_t options);

/* Also lets it go on, or rejoin its process's stop. */
void tracing_detach(struct task *tracee);

/* Ends its stop, if it is in one. */
void tracing_resume(struct task *tracee);

/* Asks a seized tracee for a PTRACE_EVENT_STOP. */
void tracing_request_trap(struct task *tracee);

/* For a thread that exits: detaches its tracees, and kills those that asked for it. */
void tracing_release_tracees(struct task *tracer);

/*
 * Lets the current fiber use the context of a task that is stopped for its tracer, and keeps the
 * task there meanwhile. False if it is not in such a stop. May block.
 */
bool tracing_borrow_context(struct task *tracee);
void tracing_return_context(struct task *tracee);

/* The state of a stopped task as debuggers expect it. May block. */
int tracing_get_fpu(struct task *task, struct fpu_state *state);

/* Makes the current task's memory what a tracer should see: written out, and unpatched. */
void tracing_expose_memory(struct task *task);

/* The rest is for the current task, and does nothing unless that is traced. */

/* Lets the tracer see a signal and change it. Gives false if none is to be delivered. */
bool tracing_stop_for_signal(struct task *task, struct linux_siginfo *info);

/*
 * Reports a job-control stop, or the trap that is pending. Expose the memory before finding that
 * one is due, or a SIGCONT could come in between and be lost.
 */
void tracing_stop_for_job_control(struct task *task);

/* A single step has led into a signal handler. */
void tracing_stop_in_handler(struct task *task);

/* Gives whether the call is to run. */
bool tracing_stop_at_call_entry(struct task *task);
void tracing_stop_at_call_exit(struct task *task);

/* `event` is a PTRACE_EVENT_ constant. It stops only if the tracer asked for that event. */
bool tracing_wants_event(const struct task *task, int event);
void tracing_stop_for_event(struct task *task, int event, uint64_t message);

/* The second halves of those stops, for a task that was restored in one. */

/* Gives the signal that the tracer resumes it with, or zero. */
int tracing_await_resumption(struct task *task, enum stage_point point);

/* What that signal does after a stop for a signal, and after one for a call. */
bool tracing_choose_signal(struct task *task, int signal, struct linux_siginfo *info);
void tracing_inject_signal(struct task *task, int signal);
