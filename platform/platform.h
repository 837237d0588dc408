/*
 * What the Sentry needs from a platform: address spaces, and threads in them that run guest code
 * until it makes a call, faults or is interrupted.
 *
 * Nothing here is trusted: a guest can make any result up, and can only hurt itself by it.
 * One fiber at a time uses a context, apart from context_interrupt. Once a space has died on the
 * host, operations on it fail with -ESRCH.
 */
#pragma once

#include "abi/linux/address.h"
#include "abi/x86_64/registers.h"
#include "platform/host/io.h"

struct platform {
    const struct platform_operations *operations;
    struct urange guest_range; /* where mappings may go */
    struct urange vdso;        /* in every space, outside guest_range; empty if there is none */
    struct urange vdso_data;
    uaddr call_entry;      /* takes a patched syscall with rcx as its return address; or null */
    uint64_t fpu_features; /* the XSAVE components that a guest has */
    uint32_t fpu_bytes;    /* how much of a struct fpu_state they fill */
};

struct space {
    struct platform *platform;
};

struct context {
    struct space *space;
    struct cpu_registers registers; /* the Sentry's to read and change while the thread stops */

    /* Optional: told when the host ends the space, whatever the thread is doing. Never blocks. */
    void (*lost)(void *owner);
    void *owner;
};

enum stop_reason {
    STOP_SYSCALL,         /* orig_rax has the number, rax is -ENOSYS and rip is past the call */
    STOP_FOREIGN_SYSCALL, /* the same through a 32-bit entry point */
    STOP_FAULT,
    STOP_INTERRUPT,
    STOP_KILLED, /* the host ended the space, as its OOM killer does */
};

struct stop {
    enum stop_reason reason;
    bool trapped; /* a syscall that came the slow way, from a site that is not patched */
    struct {
        int signal;
        int code;
        uaddr address;
        uint64_t trap_number;
        uint64_t error_code;
    } fault;
};

enum memory_action { MEMORY_MAP, MEMORY_UNMAP, MEMORY_PROTECT, MEMORY_MOVE, MEMORY_ADVISE };

/* Ranges are page-aligned and within guest_range, but that the vDSO can be mapped over. */
struct memory_change {
    enum memory_action action;
    struct urange range;
    int protection;         /* MAP, PROTECT */
    int flags;              /* MAP: MAP_ flags; MOVE: MREMAP_DONTUNMAP; ADVISE: the advice */
    struct host_file *file; /* MAP: NULL for anonymous memory; UNMAP: a file going out of use */
    uint64_t offset;        /* MAP */
    struct urange target;   /* MOVE: resizes in place if it starts where `range` does */
    bool may_lag; /* if it cannot fail, it may wait until this fiber next uses the space */
};

enum { MEMORY_CHANGES_MAX = 24 };

struct cpu_time {
    int64_t user;
    int64_t system;
};

/* These may be NULL: doom, rest, read_ahead, write_behind and flush. */
struct platform_operations {
    int (*new_space)(struct platform *platform, struct context **first);
    void (*release_space)(struct space *space);
    int64_t (*read_space)(struct space *space, uaddr from, struct span to);
    int64_t (*write_space)(struct space *space, uaddr to, struct bytes from);
    struct cpu_time (*space_time)(struct space *space);
    int (*host_id)(struct space *space);
    void (*barrier)(struct space *space);

    int (*fork)(struct context *context, struct context **child);
    int (*new_thread)(struct context *context, struct context **thread);
    void (*release)(struct context *context);
    void (*run)(struct context *context, struct stop *stop);
    void (*interrupt)(struct context *context);
    void (*doom)(struct context *context);
    void (*rest)(struct context *context);
    int64_t (*running_time)(struct context *context);
    int (*get_fpu)(struct context *context, struct fpu_state *state);
    void (*set_fpu)(struct context *context, const struct fpu_state *state);
    int (*change_memory)(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done);
    int (*compare_exchange)(struct context *context, uaddr address, size_t width,
                            uint64_t *expected, uint64_t desired);
    struct bytes (*read_ahead)(struct context *context, uaddr from);
    struct span (*room_behind)(struct context *context);
    bool (*write_behind)(struct context *context, uaddr to, struct bytes from);
    int (*flush)(struct context *context);
};

/* Makes an empty space, `(*first)->space`, with one stopped thread. May block. */
int platform_new_space(struct platform *platform, struct context **first);

/* Ends the space. Every context in it has been released. */
void space_release(struct space *space);

/* These return how many bytes they moved before a fault, or -EFAULT for none. May block. */
int64_t space_read(struct space *space, uaddr from, struct span to);
int64_t space_write(struct space *space, uaddr to, struct bytes from);

/* The processor time of all threads that the space has had, in nanoseconds. */
struct cpu_time space_time(struct space *space);

/* The pid of the host process that holds the space, or zero if there is none. */
int space_host_id(struct space *space);

/* Returns once every thread that was running guest code has stopped at least once. May block. */
void space_barrier(struct space *space);

/* Copies the space, with one stopped thread that has this one's state. May block. */
int context_fork(struct context *context, struct context **child);

/* Adds a stopped thread to the space, with this one's state. May block. */
int context_new_thread(struct context *context, struct context **thread);

/* The thread must be stopped. */
void context_release(struct context *context);

/* Runs guest code from `registers` until the next stop. May block. */
void context_run(struct context *context, struct stop *stop);

/* Makes the current context_run return soon, and does nothing at other times. Never blocks. */
void context_interrupt(struct context *context);

/* Says that the thread is being killed. If it then stops answering, its space is ended. */
void context_doom(struct context *context);

/* Says that the thread will stay stopped for a while, so that it sleeps rather than spins. */
void context_rest(struct context *context);

/* Wall time that the thread has spent in guest code, in nanoseconds. */
int64_t context_running_time(struct context *context);

/* Fills the first fpu_bytes of `state`. May block. */
int context_get_fpu(struct context *context, struct fpu_state *state);

/* Gives -EINVAL for a state that the processor would refuse. */
int context_set_fpu(struct context *context, const struct fpu_state *state);

/* The state that a program or a signal handler starts with. */
void context_reset_fpu(struct context *context);

/* Applies changes in order up to the first failure, and counts the others in `done`. May block. */
int context_change_memory(struct context *context, const struct memory_change *changes,
                          size_t count, size_t *done);

/*
 * An atomic compare-and-swap of 4 or 8 bytes. `*expected` gets the value that was there, so it is
 * unchanged exactly if the swap happened. May block.
 */
int context_compare_exchange(struct context *context, uaddr address, size_t width,
                             uint64_t *expected, uint64_t desired);

/*
 * Guest memory from `from` on, as far as the thread brought it along with its call; often empty.
 * The guest can change it at any moment: copy it once, before anything that may block.
 */
struct bytes context_read_ahead(struct context *context, uaddr from);

/* Where bytes that are about to be queued can be made, to save a copy. The guest can see them. */
struct span context_room_behind(struct context *context);

/* Queues bytes for the thread to store before it does anything else. False if there is no room. */
bool context_write_behind(struct context *context, uaddr to, struct bytes from);

/* Stores what is queued now, and forgets what was read ahead. May block. */
int context_flush(struct context *context);
