/* A traced thread as fibers use it: running guest code or a piece of the stub, and FPU state. */
#include <errno.h>

#include "platform/ptrace/internal.h"
#include "platform/sched/clock.h"

/* Gives -EFAULT unless the piece reached its breakpoint. */
static int run_piece(struct traced_thread *thread, struct cpu_registers registers)
{
    thread->registers = registers;
    TRY(tracer_order(thread, ORDER_PIECE));
    return thread->stop.reason == STOP_FAULT && thread->stop.fault.signal == SIGTRAP ? 0 : -EFAULT;
}

int64_t traced_call(struct traced_thread *thread, struct host_call call)
{
    TRY(run_piece(thread, registers_for_call(call)));
    return (int64_t)thread->registers.rax;
}

int traced_compare_exchange(struct context *context, uaddr address, size_t width,
                            uint64_t *expected, uint64_t desired)
{
    struct traced_thread *thread = traced_thread_of(context);
    struct cpu_registers registers =
        registers_for_call((struct host_call){*expected, {address.va, desired}});
    registers.rip = PIECE_ADDRESS(width == sizeof(uint32_t) ? PIECE_EXCHANGE_4 : PIECE_EXCHANGE_8);
    TRY(run_piece(thread, registers));
    *expected = thread->registers.rax & (UINT64_MAX >> (64 - 8 * width));
    return 0;
}

/* Only a signal frame has the trap number and error code, and making one resets the FPU. */
static int complete_fault(struct traced_thread *thread, struct stop *stop)
{
    struct tracee *tracee = thread->tracee;
    TRY(tracer_order(thread, ORDER_READ_FPU));
    while (tracee->frame_in_use)
        waiters_sleep(&tracee->frame_waiters);
    tracee->frame_in_use = true;
    struct cpu_registers registers = registers_for_call((struct host_call){0});
    registers.rip = PIECE_ADDRESS(PIECE_STOP);
    thread->signal = stop->fault.signal;
    int result = run_piece(thread, registers);
    tracee->frame_in_use = false;
    waiters_wake(&tracee->frame_waiters);
    thread->fpu_is_newer = true;
    stop->fault.error_code = thread->registers.rax;
    stop->fault.trap_number = thread->registers.rbx;
    return result;
}

static int run_guest(struct traced_thread *thread, struct stop *stop)
{
    struct cpu_registers *registers = &thread->context.registers;
    thread->registers = *registers;
    thread->registers.orig_rax = NOT_A_SYSCALL; /* or the host might restart it */
    thread->registers.rflags = (registers->rflags & RFLAGS_USER_MASK) | RFLAGS_INITIAL;
    thread->registers.ss = USER_DATA_SEGMENT;
    thread->resumed_at = clock_monotonic();
    int result = tracer_order(thread, ORDER_RUN);
    thread->running_time = traced_running_time(&thread->context);
    thread->resumed_at = 0;
    TRY(result);
    *registers = thread->registers;
    *stop = thread->stop;
    if (stop->reason == STOP_SYSCALL || stop->reason == STOP_FOREIGN_SYSCALL) {
        registers->orig_rax = (uint64_t)(int64_t)(int)registers->orig_rax;
        registers->rax = (uint64_t)-ENOSYS;
        return 0;
    }
    registers->orig_rax = NOT_A_SYSCALL;
    return stop->reason == STOP_FAULT && !stop->fault.trap_number ? complete_fault(thread, stop)
                                                                  : 0;
}

void traced_run(struct context *context, struct stop *stop)
{
    struct traced_thread *thread = traced_thread_of(context);
    run_begin(&thread->run, &thread->tracee->barrier, context);
    if (run_guest(thread, stop) < 0)
        *stop = (struct stop){.reason = STOP_KILLED};
    run_end(&thread->run, &thread->tracee->barrier);
    thread->interrupted = false;
}

/* A guest cannot block the signal, as it makes no host call. */
void traced_interrupt(struct context *context)
{
    struct traced_thread *thread = traced_thread_of(context);
    if (!run_is_under_way(&thread->run) || thread->interrupted)
        return;
    thread->interrupted = true;
    if (thread->order == ORDER_RUN && thread->state == HOST_RUNNING && !thread->tracee->dead)
        HOST_SYSCALL(SYS_tgkill, thread->tracee->pid, thread->by_tid.key, STUB_INTERRUPT_SIGNAL);
}

void traced_barrier(struct space *space)
{
    barrier_pass(&tracee_of(space)->barrier);
}

int64_t traced_running_time(struct context *context)
{
    struct traced_thread *thread = traced_thread_of(context);
    return thread->running_time + (thread->resumed_at ? clock_monotonic() - thread->resumed_at : 0);
}

int traced_get_fpu(struct context *context, struct fpu_state *state)
{
    struct traced_thread *thread = traced_thread_of(context);
    if (!thread->fpu_is_newer)
        TRY(tracer_order(thread, ORDER_READ_FPU));
    span_copy(span_make(state, context->space->platform->fpu_bytes), BYTES_OF(thread->fpu));
    return 0;
}

void traced_set_fpu(struct context *context, const struct fpu_state *state)
{
    struct traced_thread *thread = traced_thread_of(context);
    span_copy(SPAN_OF(thread->fpu), bytes_make(state, context->space->platform->fpu_bytes));
    thread->fpu_is_newer = true;
}
