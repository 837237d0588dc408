/*
 * The memory through which a stub thread and the Sentry take turns. The Sentry sends a command; the
 * thread carries it out, posts an event and waits. The guest can write all of this at any moment.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>

#include "abi/x86_64/registers.h"
#include "platform/stubs/host_call.h"
#include "platform/systrap/bells.h"

enum turn {
    TURN_ASLEEP, /* the Sentry's, and the thread needs a futex wake */
    TURN_POSTED, /* the Sentry's: an event is waiting or being handled */
    TURN_STUB,
};

/* What the Sentry has done about a posted event. */
enum progress {
    PROGRESS_RESTING, /* it will be a while: go to sleep */
    PROGRESS_TAKEN,
    PROGRESS_UNSEEN,
};

enum command {
    COMMAND_RESUME,   /* load all registers and run the guest */
    COMMAND_RETURN,   /* as RESUME, but only rax has changed since the syscall */
    COMMAND_CALLS,    /* make the granted `calls`, up to the first that fails */
    COMMAND_CLONE,    /* make the one granted clone; a new process checks in with `operands[0]` */
    COMMAND_SAVE_FPU, /* to `fpu` */
    COMMAND_EXCHANGE, /* `operands` are the address, width, expected and desired values */
};

enum event {
    EVENT_DONE,
    EVENT_PATCHED_SYSCALL = PATCHED_SYSCALL_EVENT,
    EVENT_TRAPPED_SYSCALL,
    EVENT_FOREIGN_SYSCALL,
    EVENT_FAULT,
    EVENT_INTERRUPT = INTERRUPT_EVENT,
};

/* What to do to the FPU before the next command. */
enum fpu_change { FPU_KEEP, FPU_LOAD, FPU_RESET };

enum {
    MAILBOX_CALLS_MAX = 24,
    MAILBOX_READS_MAX = 3,
    MAILBOX_WRITES_MAX = 8,
    MAILBOX_PIECE_MAX = 16 * 1024,
    /* Fresh pages cost more than process_vm_readv, so this is for stubs that keep moving much. */
    MAILBOX_BULK_PIECE_MAX = 128 * 1024,
    MAILBOX_DATA_BYTES = MAILBOX_BULK_PIECE_MAX + MAILBOX_PIECE_MAX,
};

/* Guest memory that has a copy in `data`. */
struct piece {
    uint64_t address;
    uint32_t offset;
    uint32_t length;
};

struct mailbox {
    /* A plain syscall touches only the first few cache lines. */
    _Atomic uint32_t turn;
    _Atomic uint32_t interrupt; /* stop before running any more guest code */
    uint32_t ticket;            /* what the thread rings a bell with */
    uint8_t message;            /* the command or event */
    uint8_t fpu_change;
    uint8_t read_count;
    uint8_t write_count;
    int64_t result;
    struct cpu_registers registers;
    bool awaited;    /* a worker is waiting for the notifications of this command */
    bool has_grants; /* RESUME and RETURN then make the `calls` first */
    uint8_t post;    /* where it last ran; POST_ANYWHERE while it sleeps */
    bool moves_bulk;
    uint8_t padding[12];
    struct piece reads[MAILBOX_READS_MAX];   /* brought along with a syscall */
    struct piece writes[MAILBOX_WRITES_MAX]; /* to be stored before the next command */

    struct {
        int32_t signal, code;
        uint64_t address, trap_number, error_code;
    } fault;
    uint64_t operands[4];
    uint64_t call_count; /* asked for, then completed */
    uint64_t more_padding;
    struct mailbox *self; /* in the stub, for code that reaches the mailbox by GS */
    uint64_t fpu_features;
    struct host_call calls[MAILBOX_CALLS_MAX];
    _Alignas(64) _Atomic uint32_t progress; /* apart, as a quick call never reads it */
    _Alignas(64) uint8_t data[MAILBOX_DATA_BYTES];
    _Alignas(64) struct fpu_state fpu;
};

_Static_assert(offsetof(struct mailbox, interrupt) == MAILBOX_INTERRUPT, "assembly's offset");
_Static_assert(offsetof(struct mailbox, registers) == MAILBOX_REGISTERS, "assembly's offset");
_Static_assert(offsetof(struct mailbox, self) == MAILBOX_SELF, "assembly's offset");
_Static_assert(SLOTS_BYTES / SLOT_COUNT == SLOT_BYTES, "the slots fill their file");
_Static_assert(sizeof(struct mailbox) <= SLOT_BYTES - SLOT_STACK_BYTES, "a slot holds a mailbox");

/* Holds only for a thread that has been sent a command. */
static inline bool mailbox_has_event(const struct mailbox *mailbox)
{
    return atomic_load_explicit(&mailbox->turn, memory_order_acquire) != TURN_STUB;
}
