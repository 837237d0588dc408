/* A stub thread's side of the mailbox, and its signal handler. */
#include "platform/systrap/stub/stub.h"

#include <errno.h>
#include <linux/audit.h>

#include "platform/base/syscall.h"

static void load_fpu(const struct mailbox *mailbox, const void *state)
{
    __asm__ volatile("xrstor64 (%0)" ::"r"(state), "a"((uint32_t)mailbox->fpu_features), "d"(0)
                     : "memory");
}

static void save_fpu(struct mailbox *mailbox)
{
    __asm__ volatile("xsave64 (%0)" ::"r"(&mailbox->fpu), "a"((uint32_t)mailbox->fpu_features),
                     "d"(0)
                     : "memory");
}

/* What comes with any command. False if guest memory could not be written. */
static bool apply_changes(struct mailbox *mailbox)
{
    static const _Alignas(64) struct {
        uint32_t before_mxcsr[6];
        uint32_t mxcsr;
        uint8_t rest[548];
    } initial_fpu = {.mxcsr = MXCSR_INITIAL};
    if (mailbox->fpu_change != FPU_KEEP)
        load_fpu(mailbox,
                 mailbox->fpu_change == FPU_LOAD ? (const void *)&mailbox->fpu : &initial_fpu);
    size_t missed = 0;
    for (size_t index = 0; index < mailbox->write_count; index++) {
        struct piece piece = mailbox->writes[index];
        missed |= stub_copy((void *)piece.address, &mailbox->data[piece.offset], piece.length);
    }
    return missed == 0;
}

static bool make_calls(struct mailbox *mailbox)
{
    uint64_t done = 0;
    int64_t result = 0;
    while (done < mailbox->call_count && (result >= 0 || result == -EINTR)) {
        const struct host_call *call = &mailbox->calls[done];
        const uint64_t *with = call->arguments;
        result = HOST_SYSCALL((int64_t)call->number, with[0], with[1], with[2], with[3], with[4],
                              with[5]);
        done += result >= 0;
    }
    mailbox->call_count = done;
    mailbox->post = (uint8_t)post_here();
    if (result < 0)
        mailbox->result = result;
    return result >= 0;
}

static _Noreturn void resume(struct mailbox *mailbox)
{
    const struct cpu_registers *registers = &mailbox->registers;
    __asm__ volatile("wrfsbase %0" ::"r"(registers->fs_base));
    __asm__ volatile("wrgsbase %0" ::"r"(registers->gs_base ?: (uint64_t)mailbox));
    stub_leave(mailbox, registers->rcx == registers->rip && registers->cs == USER_CODE_SEGMENT &&
                            !(registers->rflags & (RFLAGS_TRAP | RFLAGS_RESUME)));
}

static _Noreturn void obey(struct mailbox *mailbox)
{
    for (;; stub_post(mailbox, EVENT_DONE)) {
        bool stored = apply_changes(mailbox);
        uint64_t *operands = mailbox->operands;
        if (mailbox->has_grants)
            stub_announce_calls(mailbox);
        if (mailbox->has_grants && mailbox->message != COMMAND_CLONE && !make_calls(mailbox))
            continue;
        switch (mailbox->message) {
        case COMMAND_RETURN:
            mailbox->registers.rax = (uint64_t)(stored ? mailbox->result : -EFAULT);
            stub_leave(mailbox, true);
        case COMMAND_RESUME:
            resume(mailbox);
        case COMMAND_CALLS:
            break;
        case COMMAND_CLONE:
            mailbox->result = stub_clone(&mailbox->calls[0], operands[0], mailbox);
            break;
        case COMMAND_SAVE_FPU:
            save_fpu(mailbox);
            break;
        default:
            mailbox->result =
                stub_exchange((void *)operands[0], operands[1], &operands[2], operands[3]) ? -EFAULT
                                                                                           : 0;
        }
    }
}

void stub_serve(struct mailbox *mailbox, enum event event)
{
    __asm__ volatile("rdfsbase %0" : "=r"(mailbox->registers.fs_base));
    mailbox->read_count = 0;
    if (event == EVENT_PATCHED_SYSCALL || event == EVENT_TRAPPED_SYSCALL)
        stub_read_ahead(mailbox);
    stub_post(mailbox, event);
    obey(mailbox);
}

void stub_process_start(struct mailbox *mailbox)
{
    stub_sleep_until_commanded(mailbox);
    obey(mailbox);
}

/* A new thread has no alternate stack, and only rt_sigreturn is allowed to install one. */
void stub_thread_start(struct mailbox *mailbox)
{
    ucontext_t context;
    for (size_t index = 0; index < sizeof(context); index++)
        ((volatile char *)&context)[index] = 0;
    context.uc_stack.ss_sp = (char *)mailbox - SLOT_STACK_BYTES;
    context.uc_stack.ss_size = SLOT_STACK_BYTES;
    greg_t *registers = context.uc_mcontext.gregs;
    registers[REG_RIP] = (greg_t)stub_process_start;
    registers[REG_RDI] = (greg_t)mailbox;
    registers[REG_RSP] = (greg_t)mailbox - (greg_t)sizeof(uint64_t);
    registers[REG_CSGSFS] = USER_CODE_SEGMENT | (greg_t)USER_DATA_SEGMENT << 48;
    stub_sigreturn(&context);
}

static void save_registers(struct mailbox *mailbox, const greg_t *from)
{
    /* For each word of struct cpu_registers up to rsp, where the signal frame has it. */
    static const uint8_t places[] = {REG_R15, REG_R14, REG_R13,    REG_R12, REG_RBP,
                                     REG_RBX, REG_R11, REG_R10,    REG_R9,  REG_R8,
                                     REG_RAX, REG_RCX, REG_RDX,    REG_RSI, REG_RDI,
                                     REG_RAX, REG_RIP, REG_CSGSFS, REG_EFL, REG_RSP};
    uint64_t *to = (uint64_t *)&mailbox->registers;
    for (size_t index = 0; index < sizeof(places); index++)
        to[index] = (uint64_t)from[places[index]];
    mailbox->registers.cs = (uint16_t)mailbox->registers.cs;
    uint64_t gs_base = 0;
    __asm__ volatile("rdgsbase %0" : "=r"(gs_base));
    mailbox->registers.gs_base = gs_base == (uint64_t)mailbox ? 0 : gs_base;
}

static bool is_within(greg_t address, const void *start, const void *end)
{
    return (uint64_t)address >= (uint64_t)start && (uint64_t)address < (uint64_t)end;
}

static enum event describe(struct mailbox *mailbox, const siginfo_t *information,
                           const greg_t *registers)
{
    if (information->si_signo == STUB_INTERRUPT_SIGNAL)
        return EVENT_INTERRUPT;
    if (information->si_signo == SIGSYS) {
        mailbox->registers.orig_rax = (uint64_t)(int64_t)information->si_syscall;
        return information->si_arch == AUDIT_ARCH_X86_64 ? EVENT_TRAPPED_SYSCALL
                                                         : EVENT_FOREIGN_SYSCALL;
    }
    mailbox->fault.signal = information->si_signo;
    mailbox->fault.code = information->si_code;
    mailbox->fault.address = (uint64_t)information->si_addr;
    mailbox->fault.trap_number = (uint64_t)registers[REG_TRAPNO];
    mailbox->fault.error_code = (uint64_t)registers[REG_ERR];
    return EVENT_FAULT;
}

/* No signal is ever blocked, so a handler that stops the guest need not return. */
void stub_signal(int signal, siginfo_t *information, void *context)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    greg_t *registers = machine->gregs;
    uint64_t slot = (uint64_t)context & ~(uint64_t)(SLOT_BYTES - 1);
    struct mailbox *mailbox = (struct mailbox *)(slot + SLOT_STACK_BYTES);
    greg_t place = registers[REG_RIP];

    if (!is_within(place, stub_leave_start, stub_leave_end)) {
        bool in_stub = is_within(place, (void *)STUB_BASE, (void *)STUB_VDSO);
        if (in_stub && signal == STUB_INTERRUPT_SIGNAL)
            return; /* stub_leave will see the mailbox's flag */
        /* That is how the host resumes a timed sleep after the sandbox has been paused. */
        if (in_stub && signal == SIGSYS && information->si_syscall == SYS_restart_syscall) {
            registers[REG_RAX] = -EPERM;
            return;
        }
        if (is_within(place, stub_guarded_start, stub_guarded_fault)) {
            registers[REG_RIP] = (greg_t)stub_guarded_fault;
            return;
        }
        save_registers(mailbox, registers);
    }
    load_fpu(mailbox, machine->fpregs);
    stub_switch(mailbox, describe(mailbox, information, registers));
}
