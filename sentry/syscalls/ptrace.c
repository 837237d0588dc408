/* The tracer's side of ptrace. */
#include <elf.h>
#include <linux/audit.h>
#include <linux/ptrace.h>

#include "abi/linux/uio.h"
#include "abi/x86_64/signal_frame.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/syscalls/handlers.h"

static int check_options(uint64_t options)
{
    return options & ~(uint64_t)(PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP) ? -EINVAL : 0;
}

static int trace_me(struct task *task)
{
    struct task *parent = task->process->parent_thread;
    if (task->tracing.tracer || !parent)
        return -EPERM;
    const struct credentials *theirs = parent->caller.credentials;
    if (task->caller.credentials->capabilities.permitted & ~theirs->capabilities.permitted &&
        !credentials_capable(theirs, CAP_SYS_PTRACE))
        return -EPERM;
    if (!task_has_exited(parent))
        tracing_attach(task, parent, false, 0);
    return 0;
}

static int attach(struct task *task, struct task *tracee, bool seize, uint32_t options)
{
    if (tracee->process == task->process || !task_may_access(tracee, ACCESS_BY_REAL_IDS) ||
        tracee->state >= TASK_ZOMBIE || tracee->tracing.tracer ||
        (tracee->process->privileged_execs && !caller_capable(CAP_SYS_PTRACE)))
        return -EPERM;
    bool was_stopped = tracee->state == TASK_STOPPED;
    tracing_attach(tracee, task, seize, options);
    struct linux_siginfo stop = siginfo_from_kernel(SIGSTOP);
    if (!seize)
        signal_task(tracee, &stop);
    /* One that was stopped takes requests at once. Its own fiber soon moves it to the new stop. */
    while (was_stopped && tracee->stop_pending && !tracee->killed) {
        if (wait_on(&task->process->child_changed, EVENTS_ALL, clock_deadline_after(MILLISECOND)) <
            0)
            break;
    }
    return 0;
}

static int set_registers(struct task *tracee, struct cpu_registers next)
{
    struct cpu_registers *registers = task_registers(tracee);
    if (next.fs_base >= USER_ADDRESS_END || next.gs_base >= USER_ADDRESS_END ||
        (uint16_t)next.cs != (uint16_t)registers->cs ||
        (uint16_t)next.ss != (uint16_t)registers->ss)
        return -EIO;
    uint64_t flags = next.rflags;
    next.rflags = registers->rflags;
    *registers = next;
    registers_set_flags(registers, flags);
    return 0;
}

static bool user_offset_is_valid(uint64_t offset)
{
    return offset % sizeof(uint64_t) == 0 && offset < LINUX_USER_BYTES;
}

static int peek_user(struct task *tracee, uint64_t offset, uaddr to)
{
    if (!user_offset_is_valid(offset))
        return -EIO;
    uint64_t word = 0;
    if (offset < sizeof(struct cpu_registers))
        span_copy(SPAN_OF(word), bytes_after(BYTES_OF(*task_registers(tracee)), offset));
    return COPY_OUT(to, word);
}

static int poke_user(struct task *tracee, uint64_t offset, uint64_t word)
{
    if (!user_offset_is_valid(offset))
        return -EIO;
    if (offset >= LINUX_USER_DEBUG_REGISTERS)
        return word ? -ENOSPC : 0; /* as when every hardware breakpoint is taken */
    if (offset >= sizeof(struct cpu_registers))
        return -EIO;
    struct cpu_registers next = *task_registers(tracee);
    span_copy(span_after(SPAN_OF(next), offset), BYTES_OF(word));
    return set_registers(tracee, next);
}

static int peek(struct task *tracee, uaddr address, uaddr to)
{
    uint64_t word;
    if (mm_force_read(tracee->mm, tracee->caller.context, address, SPAN_OF(word)) != sizeof(word))
        return -EIO;
    return COPY_OUT(to, word);
}

static int poke(struct task *tracee, uaddr address, uint64_t word)
{
    int64_t count = mm_force_write(tracee->mm, tracee->caller.context, address, BYTES_OF(word));
    return count == sizeof(word) ? 0 : -EIO;
}

static int move_general(struct task *tracee, struct linux_iovec buffer, bool set)
{
    struct cpu_registers registers = *task_registers(tracee);
    struct span part = span_up_to(SPAN_OF(registers), buffer.length);
    if (!set)
        return copy_out(buffer.base, span_bytes(part));
    TRY(copy_in(part, buffer.base));
    return set_registers(tracee, registers);
}

static int move_fpu(struct task *tracee, struct linux_iovec buffer, bool set)
{
    struct fpu_state state = {0};
    struct span part = span_up_to(SPAN_OF(state), buffer.length);
    TRY(tracing_get_fpu(tracee, &state));
    if (!set)
        return copy_out(buffer.base, span_bytes(part));
    state.features_present |= XSAVE_LEGACY_FEATURES;
    TRY(copy_in(part, buffer.base));
    return context_set_fpu(tracee->caller.context, &state);
}

static int move_register_set(struct task *tracee, uint64_t type, uaddr vector, bool set)
{
    struct linux_iovec buffer;
    TRY(COPY_IN(buffer, vector));
    uint64_t whole = type == NT_PRSTATUS     ? sizeof(struct cpu_registers)
                     : type == NT_FPREGSET   ? FPU_LEGACY_BYTES
                     : type == NT_X86_XSTATE ? tracee->kernel->platform->fpu_bytes
                                             : 0;
    if (!whole || buffer.length % sizeof(uint64_t))
        return -EINVAL;
    buffer.length = MIN(buffer.length, whole);
    if (type == NT_PRSTATUS)
        TRY(move_general(tracee, buffer, set));
    else if (set && buffer.length != whole)
        return type == NT_FPREGSET ? -EINVAL : -EFAULT;
    else
        TRY(move_fpu(tracee, buffer, set));
    return COPY_OUT(vector, buffer);
}

static int set_siginfo(struct tracing *tracing, uaddr from)
{
    struct linux_siginfo info;
    TRY(siginfo_copy_in(&info, from));
    if (!tracing->has_info)
        return -EINVAL;
    tracing->info = info;
    return 0;
}

static bool queued_at(const struct signal_queue *queue, uint64_t index, struct linux_siginfo *info)
{
    LIST_FOR_EACH (struct queued_signal, entry, &queue->entries, link) {
        if (index-- == 0) {
            *info = entry->info;
            return true;
        }
    }
    return false;
}

static int peek_signals(struct task *tracee, uaddr from, uaddr to)
{
    struct linux_peek_siginfo request;
    TRY(COPY_IN(request, from));
    if (request.flags & ~(uint32_t)PTRACE_PEEKSIGINFO_SHARED || request.count < 0)
        return -EINVAL;
    const struct signal_queue *queue =
        request.flags ? &tracee->process->signals.queue : &tracee->signals.queue;
    int count = 0;
    struct linux_siginfo info;
    for (; count < request.count && queued_at(queue, request.offset + count, &info); count++) {
        if (siginfo_copy_out(uaddr_add(to, count * sizeof(struct linux_full_siginfo)), &info) < 0)
            return count ? count : -EFAULT;
    }
    return count;
}

static int move_mask(struct task *tracee, uint64_t size, uaddr buffer, bool set)
{
    struct task_signals *signals = &tracee->signals;
    signal_set mask = signals->has_saved ? signals->saved : signals->blocked;
    if (size != sizeof(mask))
        return -EINVAL;
    if (!set)
        return COPY_OUT(buffer, mask);
    TRY(COPY_IN(mask, buffer));
    signals->blocked = mask & ~SIGNALS_UNBLOCKABLE;
    signals->has_saved = false;
    return 0;
}

static int64_t describe_call(struct task *tracee, uint64_t size, uaddr to)
{
    const struct tracing *tracing = &tracee->tracing;
    const struct cpu_registers *registers = task_registers(tracee);
    struct linux_ptrace_call_info info = {.architecture = AUDIT_ARCH_X86_64,
                                          .instruction_pointer = registers->rip,
                                          .stack_pointer = registers->rsp};
    size_t length = offsetof(struct linux_ptrace_call_info, entry);
    int code = tracing->has_info ? tracing->info.code : 0;
    bool filtered = code == (SIGTRAP | PTRACE_EVENT_SECCOMP << 8);
    if (code == TRACED_CALL_REPORT && tracing->message == PTRACE_EVENTMSG_SYSCALL_EXIT) {
        info.kind = PTRACE_SYSCALL_INFO_EXIT;
        info.exit.result = (int64_t)registers->rax;
        info.exit.is_error = info.exit.result < 0 && info.exit.result >= -ERRNO_MAX;
        length = offsetof(struct linux_ptrace_call_info, exit.is_error) + 1;
    } else if (code == TRACED_CALL_REPORT || filtered) {
        struct linux_seccomp_data call = seccomp_describe_call(tracee, info.architecture);
        info.kind = filtered ? PTRACE_SYSCALL_INFO_SECCOMP : PTRACE_SYSCALL_INFO_ENTRY;
        info.entry.number = (uint64_t)call.number;
        span_copy(SPAN_OF(info.entry.arguments), BYTES_OF(call.arguments));
        info.entry.filter_data = (uint32_t)tracing->message;
        length = filtered ? offsetof(struct linux_ptrace_call_info, entry.padding)
                          : offsetof(struct linux_ptrace_call_info, entry.filter_data);
    }
    TRY(copy_out(to, bytes_up_to(BYTES_OF(info), MIN(length, size))));
    return (int64_t)length;
}

static int resume(struct task *tracee, int64_t request, uint64_t signal)
{
    struct tracing *tracing = &tracee->tracing;
    if (signal > LINUX_SIGNAL_MAX)
        return -EIO;
    tracing->resume_signal = (int)signal;
    tracing->stepping = request == PTRACE_SINGLESTEP || request == PTRACE_SYSEMU_SINGLESTEP;
    if (request == PTRACE_SYSEMU || request == PTRACE_SYSEMU_SINGLESTEP)
        tracing->resumption = RESUME_EMULATING;
    else
        tracing->resumption = request == PTRACE_SYSCALL ? RESUME_TO_SYSCALL : RESUME_FREELY;
    if (request == PTRACE_DETACH)
        tracing_detach(tracee);
    else
        tracing_resume(tracee);
    return 0;
}

static int listen(struct task *tracee)
{
    struct tracing *tracing = &tracee->tracing;
    if (!tracing->seized || !tracing->has_info || tracing->info.code >> 8 != PTRACE_EVENT_STOP)
        return -EIO;
    tracing->listening = true;
    tracing->report = 0;
    if (tracing->trap_pending)
        tracing_resume(tracee);
    return 0;
}

static int64_t control_stopped(struct task *tracee, int64_t request, uaddr address, uaddr data)
{
    struct tracing *tracing = &tracee->tracing;
    switch (request) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
        return peek(tracee, address, data);
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
        return poke(tracee, address, data.va);
    case PTRACE_PEEKUSR:
        return peek_user(tracee, address.va, data);
    case PTRACE_POKEUSR:
        return poke_user(tracee, address.va, data.va);
    case PTRACE_GETREGS:
    case PTRACE_SETREGS:
        return move_general(tracee, (struct linux_iovec){data, sizeof(struct cpu_registers)},
                            request == PTRACE_SETREGS);
    case PTRACE_GETFPREGS:
    case PTRACE_SETFPREGS:
        return move_fpu(tracee, (struct linux_iovec){data, FPU_LEGACY_BYTES},
                        request == PTRACE_SETFPREGS);
    case PTRACE_GETREGSET:
    case PTRACE_SETREGSET:
        return move_register_set(tracee, address.va, data, request == PTRACE_SETREGSET);
    case PTRACE_OLDSETOPTIONS:
    case PTRACE_SETOPTIONS:
        TRY(check_options(data.va));
        tracing->options = (uint32_t)data.va;
        return 0;
    case PTRACE_GETEVENTMSG:
        return COPY_OUT(data, tracing->message);
    case PTRACE_GETSIGINFO:
        return tracing->has_info ? siginfo_copy_out(data, &tracing->info) : -EINVAL;
    case PTRACE_SETSIGINFO:
        return set_siginfo(tracing, data);
    case PTRACE_PEEKSIGINFO:
        return peek_signals(tracee, address, data);
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK:
        return move_mask(tracee, address.va, data, request == PTRACE_SETSIGMASK);
    case PTRACE_GET_SYSCALL_INFO:
        return describe_call(tracee, address.va, data);
    case PTRACE_LISTEN:
        return listen(tracee);
    case PTRACE_CONT:
    case PTRACE_SYSCALL:
    case PTRACE_SINGLESTEP:
    case PTRACE_SYSEMU:
    case PTRACE_SYSEMU_SINGLESTEP:
    case PTRACE_DETACH:
        return resume(tracee, request, data.va);
    default:
        return -EIO;
    }
}

static int64_t control(struct task *tracee, int64_t request, uaddr address, uaddr data)
{
    struct tracing *tracing = &tracee->tracing;
    if (request == PTRACE_KILL) {
        struct linux_siginfo info = siginfo_from_kernel(SIGKILL);
        return signal_task(tracee, &info);
    }
    if (request == PTRACE_INTERRUPT) {
        if (!tracing->seized)
            return -EIO;
        tracing_request_trap(tracee);
        return 0;
    }
    if (tracing->listening || !tracing_borrow_context(tracee))
        return -ESRCH;
    int64_t result = control_stopped(tracee, request, address, data);
    tracing_return_context(tracee);
    return result;
}

int64_t sys_ptrace(struct task *task, int64_t request, int tid, uaddr address, uaddr data)
{
    if (request == PTRACE_TRACEME)
        return trace_me(task);
    struct task *found = kernel_find_task(task->kernel, tid);
    if (!found)
        return -ESRCH;
    OWNED(task) tracee = task_take(found);
    if (request == PTRACE_ATTACH)
        return attach(task, tracee, false, 0);
    if (request == PTRACE_SEIZE) {
        if (!uaddr_is_null(address) || check_options(data.va) < 0)
            return -EIO;
        return attach(task, tracee, true, (uint32_t)data.va);
    }
    return tracee->tracing.tracer == task ? control(tracee, request, address, data) : -ESRCH;
}
