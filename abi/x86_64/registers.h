/* The processor state of a guest thread. */
#pragma once

#include <stdint.h>

/* In the order of ptrace's user_regs_struct; rip to ss is also the frame that iretq pops. */
struct cpu_registers {
    uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
    uint64_t orig_rax; /* the syscall number, or NOT_A_SYSCALL */
    uint64_t rip, cs, rflags, rsp, ss;
    uint64_t fs_base, gs_base;
    uint64_t ds, es, fs, gs;
};
_Static_assert(sizeof(struct cpu_registers) == 216, "user_regs_struct");

#define NOT_A_SYSCALL UINT64_MAX

enum {
    USER_CODE_SEGMENT = 0x33,
    USER_DATA_SEGMENT = 0x2b,
    SYSCALL_INSTRUCTION_BYTES = 2,
    RED_ZONE_BYTES = 128,

    RFLAGS_TRAP = 0x100,
    RFLAGS_DIRECTION = 0x400,
    RFLAGS_RESUME = 0x10000,
    RFLAGS_INITIAL = 0x202,
    RFLAGS_USER_MASK = 0x50dd5, /* the bits that sigreturn and ptrace may change */
};

enum {
    X87_INITIAL_CONTROL_WORD = 0x37f,
    MXCSR_INITIAL = 0x1f80,
    FPU_LEGACY_BYTES = 512,
    FPU_STATE_MAX_BYTES = 3072, /* through AVX-512 and PKRU; guests are not given AMX */
};

/* An XSAVE area in the standard format. The platform says how much of it is in use. */
struct fpu_state {
    uint16_t control_word, status_word, tag_word, opcode;
    uint64_t instruction_pointer, data_pointer;
    uint32_t mxcsr, mxcsr_mask;
    uint8_t x87[128];
    uint8_t xmm[256];
    uint8_t reserved[48];
    uint8_t software[48]; /* where a signal frame describes the rest */
    uint64_t features_present;
    uint64_t header_reserved[7];
    uint8_t extended[FPU_STATE_MAX_BYTES - 576];
};
_Static_assert(sizeof(struct fpu_state) == FPU_STATE_MAX_BYTES, "XSAVE area");
