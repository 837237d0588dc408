/* The parts of the stub that need exact registers, or have no stack. */
#include <asm/errno.h>
#include <asm/mman.h>
#include <linux/mman.h>
#include <sys/syscall.h>

#include "platform/systrap/layout.h"

#define CLONE_THREAD 0x10000
#define FUTEX_WAKE 1
#define SECCOMP_SET_MODE_FILTER 1
#define USER_ADDRESS_END 0x7ffffffff000

/* A signal can take a notification back before the Sentry has seen it. */
.macro notifying_call number
9:  mov \number, %eax
    syscall
    cmp $-EINTR, %rax
    je 9b
.endm

.macro function name
    .globl \name
\name:
.endm

    .text

/* stub_boot(filter, filter flags, nonce): turns a fork of the Sentry into the zygote. */
function stub_boot
    mov %rdi, %r14
    mov %rsi, %r15
    mov %rdx, %r12
    xor %ebp, %ebp /* the Sentry's would end up on a stack that guests can read */
    movabs $SLOTS_BASE + SLOT_STACK_BYTES, %r13
    xor %edi, %edi
    movabs $STUB_BASE, %rsi
    mov $SYS_munmap, %eax
    syscall
    test %rax, %rax
    jnz give_up
    movabs $STUB_FIXED_END, %rdi
    movabs $USER_ADDRESS_END - STUB_FIXED_END, %rsi
    mov $SYS_munmap, %eax
    syscall
    test %rax, %rax
    jnz give_up
    mov $SECCOMP_SET_MODE_FILTER, %edi
    mov %r15, %rsi
    mov %r14, %rdx
    mov $SYS_seccomp, %eax
    syscall
    test %rax, %rax
    jz check_in
give_up:
    neg %eax
    mov %eax, %edi
    mov $SYS_exit_group, %eax
    syscall
    ud2

/*
 * A new process has the nonce in r12 and its mailbox's address in r13. It touches no mailbox or
 * stack until its own have replaced its parent's.
 */
check_in:
    mov $PROCESSOR_SEGMENT, %eax
    lsl %eax, %eax
    and $BELL_POST_MASK, %eax
    mov %eax, %ebx
    shl $BELL_SPACING_BITS, %eax
    movabs $STUB_BELLS, %rdi
    add %rax, %rdi
    lock orl $BELL_ARRIVAL, (%rdi)
    mov $FUTEX_WAKE, %esi
    mov $0x7fffffff, %edx
    mov $SYS_futex, %eax
    syscall
    test %rax, %rax
    jg 1f
    movabs $STUB_BELLS + ((BELL_POST_MASK + 1) << BELL_SPACING_BITS), %rdi
    lock orl $BELL_ARRIVAL, (%rdi)
    mov $SYS_futex, %eax
    syscall
1:  mov %r12, %rdi
    mov %ebx, %esi
    notifying_call $CHECK_IN_CALL
    movabs $SLOTS_BASE, %rdi
    movabs $SLOTS_BYTES, %rsi
    mov $PROT_READ | PROT_WRITE, %edx
    mov $MAP_SHARED | MAP_FIXED, %r10d
    mov $STUB_FILE_SLOT, %r8d
    xor %r9d, %r9d
    notifying_call $SYS_mmap
    cmp %rax, %rdi
    jne 2f
    mov %r13, %rsp
    mov %r13, %rdi
    call stub_process_start
    /* It may not exit, but the host kills a process that has no room for a signal's frame. */
2:  lea 256 - SLOT_STACK_BYTES(%r13), %rsp
    ud2

function stub_clone
    push %r12
    push %r13
    mov %rsi, %r12
    mov %rdx, %r13
    mov 16(%rdi), %rsi
    mov 8(%rdi), %rdi
    xor %edx, %edx
    xor %r10d, %r10d
    xor %r8d, %r8d
    xor %r9d, %r9d
    notifying_call $SYS_clone
    test %rax, %rax
    jz 1f
    pop %r13
    pop %r12
    ret
1:  test $CLONE_THREAD, %edi
    jz check_in
    mov %rsp, %rdi
    call stub_thread_start

function stub_sigreturn
    mov %rdi, %rsp
function stub_restorer
    mov $SYS_rt_sigreturn, %eax
    syscall
    ud2

/* A patched site jumps here in place of `syscall`, with the return address in rcx. */
function stub_call_entry
    mov %rsp, %gs:MAILBOX_RSP
    mov %gs:MAILBOX_SELF, %rsp
    pushfq
    pop %r11
    lea MAILBOX_RSP(%rsp), %rsp
    push %r11 /* rflags */
    push $0x33
    push %rcx /* rip */
    push %rax /* orig_rax */
    .irp register, rdi, rsi, rdx, rcx, rax, r8, r9, r10, r11, rbx, rbp, r12, r13, r14, r15
    push %\register
    .endr
    cld
    lea -MAILBOX_REGISTERS(%rsp), %rdi
    mov $PATCHED_SYSCALL_EVENT, %esi
function stub_switch
    mov %rdi, %rsp
    call stub_serve

.macro pop_general_registers
    lea MAILBOX_REGISTERS(%rdi), %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
    pop %\register
    .endr
.endm

/*
 * From here to the guest, the mailbox has the guest's registers and the stack holds nothing, so a
 * signal can abandon this code at any instruction.
 */
function stub_leave
function stub_leave_start
    cmpl $0, MAILBOX_INTERRUPT(%rdi)
    jne 2f
    test %sil, %sil
    jz 1f
    pop_general_registers
    lea 24(%rsp), %rsp
    popfq
    pop %rsp
    jmp *%rcx
1:  push $0x202 /* iretq faults under a nested-task flag that the guest left set */
    popfq
    pop_general_registers
    lea 8(%rsp), %rsp
    iretq
function stub_leave_end
2:  mov $INTERRUPT_EVENT, %esi
    jmp stub_switch

/* These give the bytes left over. After a fault the handler continues at stub_guarded_fault. */
function stub_guarded_start
function stub_copy
    mov %rdx, %rcx
    rep movsb
    jmp stub_guarded_fault

function stub_copy_string
    mov %rdx, %rcx
1:  movzbl (%rsi), %eax
    mov %al, (%rdi)
    inc %rsi
    inc %rdi
    dec %rcx
    jz stub_guarded_fault
    test %al, %al
    jnz 1b
    jmp stub_guarded_fault

function stub_exchange
    xchg %rcx, %rsi
    mov (%rdx), %rax
    cmp $8, %ecx
    je 1f
    lock cmpxchg %esi, (%rdi)
    jmp 2f
1:  lock cmpxchg %rsi, (%rdi)
2:  mov %rax, (%rdx)
    xor %ecx, %ecx
function stub_guarded_fault
    mov %rcx, %rax
    ret

    .section .note.GNU-stack, "", @progbits
