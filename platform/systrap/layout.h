/* Where the platform's own things are in every stub. Assembly includes this too. */
#pragma once

/*
 * Just under the lowest place where Linux can put a stack, and above where it starts other
 * mappings, so the range is free in the process that the zygote is forked from. No language runtime
 * or sanitizer asks for it.
 */
#define STUB_BASE 0x7ffbffc00000
#define STUB_CODE_BYTES 0x4000  /* the host's filter tells the stub from the guest by this range */
#define STUB_FILTER_BYTES 0x400 /* at its end, while the zygote installs that filter */
#define STUB_VDSO (STUB_BASE + STUB_CODE_BYTES)
#define STUB_VDSO_BYTES 0x1000
#define STUB_TIME_PAGE (STUB_VDSO + STUB_VDSO_BYTES)
#define STUB_BELLS (STUB_TIME_PAGE + 0x1000)
#define STUB_BELLS_BYTES 0x2000
#define STUB_FIXED_END (STUB_BELLS + STUB_BELLS_BYTES)

/* Each thread has a slot of one shared file: its stack, with its mailbox above. */
#define SLOTS_BASE (STUB_BASE + SLOT_BYTES)
#define SLOT_BYTES 0x40000
#define SLOT_COUNT 0x4000
#define SLOTS_BYTES 0x100000000
#define SLOT_STACK_BYTES 0x6000

/* Offsets in struct mailbox. */
#define MAILBOX_INTERRUPT 0x04
#define MAILBOX_SELF 0x200
#define MAILBOX_REGISTERS 0x18
#define MAILBOX_RSP (MAILBOX_REGISTERS + 19 * 8)

/* Values of enum event. */
#define PATCHED_SYSCALL_EVENT 1
#define INTERRUPT_EVENT 5

/* A stub has one descriptor, which the Sentry replaces for each file to be mapped. */
#define STUB_FILE_SLOT 0

/* What entry.S must know of bells.h. */
#define PROCESSOR_SEGMENT 0x7b
#define BELL_SPACING_BITS 6
#define BELL_POST_MASK 63
#define BELL_ARRIVAL 0x40000000

/* The call by which a new stub checks in. The host never runs it. */
#define CHECK_IN_CALL SYS_pause

#define STUB_INTERRUPT_SIGNAL SIGURG
