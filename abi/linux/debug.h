/* What debuggers, core files and seccomp filters see. */
#pragma once

#include "abi/linux/address.h"
#include "abi/linux/time.h"
#include "abi/x86_64/registers.h"

struct linux_filter_instruction {
    uint16_t code;
    uint8_t if_true, if_false;
    uint32_t constant;
};

struct linux_filter_program {
    uint16_t length;
    uint16_t padding[3];
    uaddr instructions;
};

struct linux_seccomp_data {
    int32_t number;
    uint32_t architecture;
    uint64_t instruction_pointer;
    uint64_t arguments[6];
};
_Static_assert(sizeof(struct linux_seccomp_data) == 64, "seccomp_data");

/* Offsets in the area of PTRACE_PEEKUSER, which starts with the registers. */
enum { LINUX_USER_DEBUG_REGISTERS = 848, LINUX_USER_BYTES = 912 };

struct linux_peek_siginfo {
    uint64_t offset;
    uint32_t flags;
    int32_t count;
};

struct linux_ptrace_call_info {
    uint8_t kind;
    uint8_t padding[3];
    uint32_t architecture;
    uint64_t instruction_pointer, stack_pointer;
    union {
        struct {
            uint64_t number;
            uint64_t arguments[6];
            uint32_t filter_data;
            uint32_t padding;
        } entry;
        struct {
            int64_t result;
            uint8_t is_error;
        } exit;
    };
};
_Static_assert(sizeof(struct linux_ptrace_call_info) == 88, "ptrace_syscall_info");

struct linux_core_ids {
    int32_t pid, parent, group, session;
};

struct linux_core_thread {
    int32_t signal, code, error;
    int16_t current_signal, padding;
    uint64_t pending, blocked;
    struct linux_core_ids ids;
    struct linux_timeval user, system, children_user, children_system;
    struct cpu_registers registers;
    int32_t has_fpu, end_padding;
};
_Static_assert(sizeof(struct linux_core_thread) == 336, "elf_prstatus");

struct linux_core_process {
    int8_t state, state_letter, zombie, nice;
    uint32_t padding;
    uint64_t flags;
    uint32_t user, group;
    struct linux_core_ids ids;
    char name[16];
    char arguments[80];
};
_Static_assert(sizeof(struct linux_core_process) == 136, "elf_prpsinfo");
