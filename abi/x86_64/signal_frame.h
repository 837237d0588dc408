/* What a signal handler finds on its stack. */
#pragma once

#include "abi/linux/signal.h"

struct linux_sigcontext {
    uint64_t r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip;
    uint64_t rflags;
    uint16_t cs, gs, fs, ss;
    uint64_t error_code, trap_number;
    signal_set old_mask;
    uint64_t fault_address;
    uaddr fpu_state;
    uint64_t reserved[8];
};
_Static_assert(sizeof(struct linux_sigcontext) == 256, "sigcontext");

enum { LINUX_UC_FP_XSTATE = 1, LINUX_UC_SIGCONTEXT_SS = 2, LINUX_UC_STRICT_RESTORE_SS = 4 };

struct linux_signal_frame {
    uaddr return_address;
    struct linux_ucontext {
        uint64_t flags;
        uaddr link;
        struct linux_stack stack;
        struct linux_sigcontext machine;
        signal_set mask;
    } context;
    struct linux_full_siginfo info;
};
_Static_assert(sizeof(struct linux_signal_frame) == 440, "rt_sigframe");

enum {
    XSAVE_ALIGNMENT = 64,
    XSAVE_MINIMUM_BYTES = 576,
    XSAVE_LEGACY_FEATURES = 3, /* x87 and SSE */
    XSAVE_OPENING_MAGIC = 0x46505853,
    XSAVE_CLOSING_MAGIC = 0x46505845, /* follows the area */
};

/* In the software bytes of a frame's XSAVE area. */
struct linux_xsave_description {
    uint32_t magic;
    uint32_t bytes_with_magic;
    uint64_t features;
    uint32_t bytes;
    uint32_t padding[7];
};
_Static_assert(sizeof(struct linux_xsave_description) == 48, "_fpx_sw_bytes");
