/* A stub thread as the Sentry drives it: running guest code, interrupts and FPU state. */
#include <errno.h>
#include <sys/mman.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/internal.h"

/*
 * A guest can block the interrupt. Patience is counted in processor time, to spare a stub that is
 * only throttled. One that sleeps may be waiting for a disk, so it gets as long as a Gofer does: in
 * checks, of which none are made while the sandbox is frozen.
 */
#define INTERRUPT_CHECK_PERIOD SECOND
#define INTERRUPT_PATIENCE (10 * SECOND)
enum { INTERRUPT_CHECKS_MAX = 300 };

enum { MAILBOX_MAPPING_BYTES = SLOT_BYTES - SLOT_STACK_BYTES, DOOM_PATIENCE_SECONDS = 3 };

static uint64_t mailbox_offset(uint32_t slot)
{
    return (uint64_t)slot * SLOT_BYTES + SLOT_STACK_BYTES;
}

struct thread *thread_create(struct stub *stub, uint32_t slot)
{
    AUTO_FREE struct thread *thread = NEW(struct thread);
    if (!thread)
        return NULL;
    int64_t mapped = HOST_SYSCALL(SYS_mmap, NULL, MAILBOX_MAPPING_BYTES, PROT_READ | PROT_WRITE,
                                  MAP_SHARED, stub->slots_fd, mailbox_offset(slot));
    if (mapped < 0)
        return NULL;
    thread->context.space = &stub->space;
    thread->stub = stub;
    thread->slot = slot;
    thread->mailbox = (struct mailbox *)mapped;
    thread->mailbox->self = (struct mailbox *)(SLOTS_BASE + mailbox_offset(slot));
    thread->mailbox->fpu_features = stub->space.platform->fpu_features;
    list_append(&stub->threads, &thread->in_stub);
    return MOVE(thread);
}

void thread_destroy(struct thread *thread)
{
    doorbell_forget(thread);
    timer_stop(&thread->patience_timer);
    list_remove(&thread->in_stub);
    list_remove(&thread->parked);
    HOST_SYSCALL(SYS_munmap, thread->mailbox, MAILBOX_MAPPING_BYTES);
    heap_free(thread);
}

static int start_host_thread(struct thread *creator, struct thread **started)
{
    struct stub *stub = creator->stub;
    stub->next_slot += stub->next_slot == stub->first_slot;
    if (stub->next_slot >= SLOT_COUNT)
        return -EAGAIN;
    struct thread *thread = thread_create(stub, stub->next_slot);
    if (!thread)
        return -ENOMEM;
    stub->next_slot++;
    int64_t tid = thread_clone(creator, THREAD_FLAGS, SLOTS_BASE + mailbox_offset(thread->slot), 0);
    if (tid > 0 && (tid > INT32_MAX || HOST_SYSCALL(SYS_tgkill, stub->pid, tid, 0) < 0)) {
        stub_kill(stub);
        tid = -ESRCH;
    }
    if (tid < 0) {
        stub->next_slot -= stub->next_slot == thread->slot + 1;
        thread_destroy(thread); /* it was never awake, so the poller has not seen it */
        return (int)tid;
    }
    doorbell_register(thread, (int)tid);
    *started = thread;
    return 0;
}

int thread_add(struct context *context, struct context **added)
{
    struct thread *creator = thread_of(context);
    TRY(stub_catch_up(creator->stub));
    struct thread *thread = LIST_POP(&creator->stub->parked, struct thread, parked);
    if (!thread)
        TRY(start_host_thread(creator, &thread));
    *added = &thread->context;
    return 0;
}

void thread_release(struct context *context)
{
    struct thread *thread = thread_of(context);
    struct stub *stub = thread->stub;
    if (stub->state != STUB_STARTING)
        timer_stop(&thread->patience_timer);
    if (stub->lagging.thread == thread)
        stub_drop_lagging(stub);
    thread->can_return = false;
    thread->running_ticks = 0;
    thread->read_count = thread->write_count = 0;
    thread->data_used = 0;
    list_prepend(&stub->parked, &thread->parked);
    /* The last thread is about to be killed, and waking it first would only waste time. */
    if (stub->parked.length < stub->threads.length)
        thread_rest(context);
}

static void check_interrupt_was_heard(struct timer *timer)
{
    struct thread *thread = CONTAINER_OF(timer, struct thread, interrupt_timer);
    struct stub *stub = thread->stub;
    struct cpu_time time = stub_time(&stub->space);
    int64_t share = (time.user + time.system) / (int64_t)stub->threads.length;
    if (!thread->time_at_interrupt)
        thread->time_at_interrupt = share;
    if (share - thread->time_at_interrupt < INTERRUPT_PATIENCE && --thread->interrupt_checks_left) {
        timer_start(timer, clock_deadline_after(INTERRUPT_CHECK_PERIOD), check_interrupt_was_heard);
        return;
    }
    log_debug("killing a stub that ignores interrupts");
    stub_kill(stub);
}

static bool awaits_grant(const struct thread *thread)
{
    return thread->must_announce || thread->notifying || list_is_linked(&thread->expected);
}

void thread_interrupt(struct context *context)
{
    struct thread *thread = thread_of(context);
    if (!run_is_under_way(&thread->run) || thread->interrupted)
        return;
    thread->interrupted = true;
    if (thread->stub->state != STUB_READY || !thread->commanded)
        return;
    atomic_store(&thread->mailbox->interrupt, true);
    /* That one will see the flag, and a signal that crossed the answer could cost it the grant. */
    if (!awaits_grant(thread))
        HOST_SYSCALL(SYS_tgkill, thread->stub->pid, thread->by_tid.key, STUB_INTERRUPT_SIGNAL);
    thread->time_at_interrupt = 0;
    thread->interrupt_checks_left = INTERRUPT_CHECKS_MAX;
    timer_start(&thread->interrupt_timer, clock_deadline_after(INTERRUPT_CHECK_PERIOD),
                check_interrupt_was_heard);
}

/* A second at a time, so that a sandbox which was frozen has not used it all up. */
static void lose_patience(struct timer *timer)
{
    struct thread *thread = CONTAINER_OF(timer, struct thread, patience_timer);
    if (thread->commanded && --thread->patience == 0)
        stub_kill(thread->stub);
    else
        thread_set_patience(thread, thread->patience);
}

void thread_set_patience(struct thread *thread, unsigned seconds)
{
    thread->patience = seconds;
    timer_start(&thread->patience_timer, clock_deadline_after(SECOND), lose_patience);
}

void thread_doom(struct context *context)
{
    struct thread *thread = thread_of(context);
    if (!timer_is_running(&thread->patience_timer) && thread->stub->state == STUB_READY)
        thread_set_patience(thread, DOOM_PATIENCE_SECONDS);
}

void stub_barrier(struct space *space)
{
    barrier_pass(&stub_of(space)->barrier);
}

static void end_interrupt(struct thread *thread)
{
    atomic_store(&thread->mailbox->interrupt, false);
    timer_stop(&thread->interrupt_timer);
    thread->interrupted = false;
}

static enum command prepare_resume(struct thread *thread)
{
    struct cpu_registers *registers = &thread->context.registers;
    thread->stopped.rax = registers->rax;
    thread->stopped.orig_rax = registers->orig_rax;
    if (thread->can_return && bytes_equal(BYTES_OF(*registers), BYTES_OF(thread->stopped))) {
        thread->mailbox->result = (int64_t)registers->rax;
        return COMMAND_RETURN;
    }
    struct cpu_registers loaded = *registers;
    loaded.rflags = (loaded.rflags & RFLAGS_USER_MASK) | RFLAGS_INITIAL;
    loaded.ss = USER_DATA_SEGMENT;
    thread->mailbox->registers = loaded;
    return COMMAND_RESUME;
}

static bool is_fault_signal(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGTRAP;
}

static void describe_fault(const volatile struct mailbox *mailbox, struct stop *stop)
{
    int signal = mailbox->fault.signal;
    stop->reason = STOP_FAULT;
    stop->fault.signal = is_fault_signal(signal) ? signal : SIGSEGV;
    stop->fault.code = mailbox->fault.code;
    stop->fault.address = uaddr_make(mailbox->fault.address);
    stop->fault.trap_number = mailbox->fault.trap_number;
    stop->fault.error_code = mailbox->fault.error_code;
}

static void accept_stop(struct thread *thread, int event, struct stop *stop)
{
    struct cpu_registers *registers = &thread->context.registers;
    *registers = thread->mailbox->registers;
    atomic_signal_fence(memory_order_seq_cst); /* the mailbox is read once, here */
    registers->ss = USER_DATA_SEGMENT;
    bool is_native = event == EVENT_PATCHED_SYSCALL || event == EVENT_TRAPPED_SYSCALL;
    if (is_native || event == EVENT_FOREIGN_SYSCALL) {
        stop->reason = is_native ? STOP_SYSCALL : STOP_FOREIGN_SYSCALL;
        stop->trapped = event == EVENT_TRAPPED_SYSCALL;
        registers->rax = (uint64_t)-ENOSYS;
        thread_accept_reads(thread);
    } else {
        registers->orig_rax = NOT_A_SYSCALL;
        if (event == EVENT_FAULT)
            describe_fault(thread->mailbox, stop);
    }
    thread->stopped = *registers;
    thread->can_return =
        is_native && registers->rcx == registers->rip && !(registers->rflags & RFLAGS_TRAP);
}

void thread_run(struct context *context, struct stop *stop)
{
    struct thread *thread = thread_of(context);
    *stop = (struct stop){.reason = STOP_INTERRUPT};
    run_begin(&thread->run, &thread->stub->barrier, context);
    int event = stub_await(thread->stub);
    if (event == 0 && !thread->interrupted) {
        thread->resumed_at = ticks_now();
        event = thread_command(thread, prepare_resume(thread), NULL, 0, NULL);
        thread->running_ticks += ticks_now() - thread->resumed_at;
        thread->resumed_at = 0;
        if (event >= 0)
            accept_stop(thread, event, stop);
    }
    if (event < 0)
        stop->reason = STOP_KILLED;
    if (thread->interrupted)
        end_interrupt(thread);
    run_end(&thread->run, &thread->stub->barrier);
}

int64_t thread_running_time(struct context *context)
{
    struct thread *thread = thread_of(context);
    return ticks_to_nanoseconds(thread->running_ticks +
                                (thread->resumed_at ? ticks_now() - thread->resumed_at : 0));
}

int thread_get_fpu(struct context *context, struct fpu_state *state)
{
    struct thread *thread = thread_of(context);
    const struct platform *platform = context->space->platform;
    if (thread->fpu_change != FPU_LOAD)
        TRY(thread_command(thread, COMMAND_SAVE_FPU, NULL, 0, NULL));
    span_copy(span_make(state, platform->fpu_bytes), BYTES_OF(thread->mailbox->fpu));
    state->features_present &= platform->fpu_features;
    return 0;
}

void thread_set_fpu(struct context *context, const struct fpu_state *state)
{
    struct thread *thread = thread_of(context);
    bool is_initial = !state->features_present && state->mxcsr == MXCSR_INITIAL;
    thread->fpu_change = is_initial ? FPU_RESET : FPU_LOAD;
    if (!is_initial)
        span_copy(SPAN_OF(thread->mailbox->fpu),
                  bytes_make(state, context->space->platform->fpu_bytes));
}

int thread_compare_exchange(struct context *context, uaddr address, size_t width,
                            uint64_t *expected, uint64_t desired)
{
    struct thread *thread = thread_of(context);
    volatile struct mailbox *mailbox = thread->mailbox;
    mailbox->operands[0] = address.va;
    mailbox->operands[1] = width;
    mailbox->operands[2] = *expected;
    mailbox->operands[3] = desired;
    TRY(thread_command(thread, COMMAND_EXCHANGE, NULL, 0, NULL));
    if (mailbox->result)
        return -EFAULT;
    *expected = mailbox->operands[2] & (UINT64_MAX >> (64 - 8 * width));
    return 0;
}
