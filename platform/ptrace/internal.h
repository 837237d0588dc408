/*
 * What the ptrace platform's files know of each other. Only one thread may make ptrace requests, so
 * a fiber leaves an order for that thread and parks. The kernel lock guards all of this.
 */
#pragma once

#include "platform/base/syscall.h"
#include "platform/base/tree.h"
#include "platform/ptrace/ptrace.h"
#include "platform/sched/sched.h"
#include "platform/stubs/common.h"
#include "platform/stubs/waiting.h"
#include "platform/systrap/layout.h"

/* A stub's only code. Each piece ends in a breakpoint, and its calls are the only real ones. */
enum stub_piece { PIECE_CALL, PIECE_EXCHANGE_4, PIECE_EXCHANGE_8, PIECE_HANDLER, PIECE_STOP };
#define PIECE_ADDRESS(piece) (STUB_BASE + 32 * (uint64_t)(piece))

/* Its own writable memory: the header by which it receives a file, and room for a signal frame. */
#define TRACEE_MESSAGE SLOTS_BASE
#define TRACEE_DATA_END (SLOTS_BASE + SLOT_BYTES)

enum { TRACEE_FILE_SLOT = PTRACE_FILES_FD + 1 };

/* A stub: the host process of one address space. */
struct tracee {
    struct space space;
    struct refcount references; /* its user, and each host thread until it is reaped */
    int pid;
    bool dead;
    struct list threads;
    struct list parked; /* host threads never exit singly; these wait to be used again */
    struct barrier barrier;
    struct list frame_waiters;
    bool frame_in_use;
    uint64_t file_in_slot; /* the id of a host_file; zero for none */
    unsigned copies;       /* in flight; its pid must not be reused until they end */
    struct cpu_time time;
};

enum order {
    ORDER_NONE,
    ORDER_RUN,      /* guest code, from the context's registers */
    ORDER_PIECE,    /* a piece of the stub, from `registers`, delivering `signal` */
    ORDER_READ_FPU, /* to `fpu` */
};

enum host_state { HOST_STARTING, HOST_STOPPED, HOST_RUNNING };

struct traced_thread {
    struct context context;
    struct tracee *tracee;
    struct tree_link by_tid; /* from when the host has made it until it is reaped */
    struct list_link in_tracee, parked, queued;
    enum host_state state;

    enum order order; /* ORDER_NONE once it is done */
    struct fiber *waiter;
    struct cpu_registers registers;
    int signal;
    struct traced_thread *offspring; /* stands for what the order's clone makes */
    struct stop stop;                /* how the order ended */

    struct run run;
    bool interrupted;
    int64_t running_time, resumed_at;
    bool fpu_is_newer; /* than the host's */
    struct fpu_state fpu;
};

static inline struct traced_thread *traced_thread_of(struct context *context)
{
    return CONTAINER_OF(context, struct traced_thread, context);
}

static inline struct tracee *tracee_of(struct space *space)
{
    return CONTAINER_OF(space, struct tracee, space);
}

static inline int64_t trace(int request, int tid, uint64_t address, const void *data)
{
    return HOST_SYSCALL(SYS_ptrace, request, tid, address, data);
}

/* zygote.c: on the tracing thread. Gives the pid of a stopped stub with nothing of the Sentry. */
int traced_zygote_fork(int time_page_fd, int files_fd, const char **step);
struct cpu_registers registers_for_call(struct host_call call);

/* tracer.c */
int tracer_start(struct traced_thread *zygote, int time_page_fd, int files_fd, const char **step);
void tracer_wake(void);

/* Has the order carried out. Gives -ESRCH if the stub has died. May block. */
int tracer_order(struct traced_thread *thread, enum order order);

/* ptrace.c */
void tracee_kill(struct tracee *tracee);
void tracee_put(struct tracee *tracee);

/* threads.c */
int64_t traced_call(struct traced_thread *thread, struct host_call call); /* may block */
void traced_run(struct context *context, struct stop *stop);
void traced_interrupt(struct context *context);
void traced_barrier(struct space *space);
int64_t traced_running_time(struct context *context);
int traced_get_fpu(struct context *context, struct fpu_state *state);
void traced_set_fpu(struct context *context, const struct fpu_state *state);
int traced_compare_exchange(struct context *context, uaddr address, size_t width,
                            uint64_t *expected, uint64_t desired);

/* files.c */
int files_receiving_end(void);
int traced_change_memory(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done);
