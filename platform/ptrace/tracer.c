/*
 * The tracing thread. It holds the kernel lock except while it waits, and runs no fiber, so no
 * guest's host call can hold it up.
 */
#include <elf.h>
#include <errno.h>
#include <linux/audit.h>
#include <linux/ptrace.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "platform/host/crash.h"
#include "platform/ptrace/internal.h"
#include "platform/sched/lock.h"
#include "platform/sched/watch.h"

enum {
    CALL_STOP = SIGTRAP | 0x80,
    EVENTS_PER_TURN = 16,
    XSAVE_BYTES_MAX = 32 * 1024,
    SSE_FEATURE = 2,
    GENERAL_PROTECTION_TRAP = 13,
};

static struct {
    struct tree threads;   /* by tid */
    struct tree strangers; /* stopped before their parents named them */
    struct list orders;
    size_t clones; /* orders that may yet name one */
    int children_fd, wake_fd;
    bool asleep, has_woken_fiber, reaping_is_held_up;
    struct watch workers; /* wakes one, to run the fibers */
    uint8_t xsave[XSAVE_BYTES_MAX];
    size_t xsave_bytes;
} tracer;

static int tid_of(const struct traced_thread *thread)
{
    return (int)thread->by_tid.key;
}

static void ring(int fd)
{
    static const uint64_t one = 1;
    host_write(fd, BYTES_OF(one), HOST_OWN_POSITION, 0);
}

void tracer_wake(void)
{
    if (tracer.asleep)
        ring(tracer.wake_fd);
    tracer.asleep = false;
}

/* A parent that is killed as it forks never names its child. */
static void kill_strangers(void)
{
    for (struct tree_link *link;
         !tracer.clones && (link = tree_at_or_above(&tracer.strangers, 0));) {
        HOST_SYSCALL(SYS_kill, link->key, SIGKILL);
        tree_remove(&tracer.strangers, link);
        heap_free(link);
    }
}

int tracer_order(struct traced_thread *thread, enum order order)
{
    bool clones = thread->offspring;
    tracer.clones += clones;
    thread->order = order;
    thread->waiter = fiber_current();
    list_append(&tracer.orders, &thread->queued);
    tracer_wake();
    while (thread->order && !thread->tracee->dead)
        fiber_park();
    list_remove(&thread->queued);
    thread->order = ORDER_NONE;
    thread->waiter = NULL;
    thread->offspring = NULL;
    thread->signal = 0;
    tracer.clones -= clones;
    kill_strangers();
    return thread->tracee->dead ? -ESRCH : 0;
}

static void finish(struct traced_thread *thread, struct stop stop)
{
    thread->stop = stop;
    thread->order = ORDER_NONE;
    fiber_wake(thread->waiter);
    tracer.has_woken_fiber = true;
}

static int64_t read_fpu(struct traced_thread *thread)
{
    struct iovec all = {tracer.xsave, sizeof(tracer.xsave)};
    TRY(trace(PTRACE_GETREGSET, tid_of(thread), NT_X86_XSTATE, &all));
    tracer.xsave_bytes = all.iov_len;
    span_copy(SPAN_OF(thread->fpu), bytes_make(tracer.xsave, all.iov_len));
    thread->fpu.features_present &= thread->context.space->platform->fpu_features;
    span_zero(SPAN_OF(thread->fpu.software));
    return 0;
}

/* The host takes only its whole area, and loads MXCSR only along with the SSE registers. */
static int64_t write_fpu(struct traced_thread *thread)
{
    if (!(thread->fpu.features_present & SSE_FEATURE))
        span_zero(SPAN_OF(thread->fpu.xmm));
    thread->fpu.features_present |= SSE_FEATURE;
    span_copy(SPAN_OF(tracer.xsave), BYTES_OF(thread->fpu));
    thread->fpu_is_newer = false;
    return trace(PTRACE_SETREGSET, tid_of(thread), NT_X86_XSTATE,
                 &(struct iovec){tracer.xsave, tracer.xsave_bytes});
}

static int64_t resume(struct traced_thread *thread, int signal)
{
    thread->state = HOST_RUNNING;
    return trace(thread->order == ORDER_RUN ? PTRACE_SYSEMU : PTRACE_CONT, tid_of(thread), 0,
                 (void *)(intptr_t)signal);
}

static int64_t carry_out(struct traced_thread *thread)
{
    if (thread->order == ORDER_READ_FPU)
        TRY(read_fpu(thread));
    if (thread->order == ORDER_READ_FPU || (thread->order == ORDER_RUN && thread->interrupted)) {
        finish(thread, (struct stop){.reason = STOP_INTERRUPT});
        return 0;
    }
    if (thread->fpu_is_newer)
        TRY(write_fpu(thread));
    int64_t result = trace(PTRACE_SETREGS, tid_of(thread), 0, &thread->registers);
    if (result != -EIO || thread->order != ORDER_RUN)
        return result ?: resume(thread, thread->signal);
    finish(thread, (struct stop){STOP_FAULT, .fault = {.signal = SIGSEGV,
                                                       .code = SI_KERNEL,
                                                       .trap_number = GENERAL_PROTECTION_TRAP}});
    return 0;
}

static void give_up_on(struct tracee *tracee)
{
    tracee_kill(tracee);
    tracer.has_woken_fiber = true;
}

static void adopt(struct traced_thread *thread, int tid)
{
    tree_insert(&tracer.threads, &thread->by_tid, (uint64_t)tid);
    refcount_take(&thread->tracee->references);
    thread->tracee->pid = thread->tracee->pid ?: tid;
}

static bool forget_stranger(int tid)
{
    struct tree_link *stranger = tree_find(&tracer.strangers, (uint64_t)tid);
    if (stranger)
        tree_remove(&tracer.strangers, stranger);
    heap_free(stranger);
    return stranger;
}

/* One that has already been reaped is left without a tid. */
static int64_t name_offspring(struct traced_thread *parent)
{
    uint64_t tid = 0;
    siginfo_t event;
    TRY(trace(PTRACE_GETEVENTMSG, tid_of(parent), 0, &tid));
    if (HOST_SYSCALL(SYS_waitid, P_PID, tid, &event, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) {
        adopt(parent->offspring, (int)tid);
        parent->offspring->state = forget_stranger((int)tid) ? HOST_STOPPED : HOST_STARTING;
    }
    return resume(parent, 0);
}

static int64_t describe_call(struct traced_thread *thread, struct stop *stop)
{
    struct ptrace_syscall_info call = {0};
    TRY(trace(PTRACE_GET_SYSCALL_INFO, tid_of(thread), sizeof(call), &call));
    stop->reason = call.arch == AUDIT_ARCH_X86_64 ? STOP_SYSCALL : STOP_FOREIGN_SYSCALL;
    return 0;
}

/* A signal that someone sent is only an interrupt. */
static int64_t describe_signal(struct traced_thread *thread, struct stop *stop)
{
    siginfo_t signal = {0};
    TRY(trace(PTRACE_GETSIGINFO, tid_of(thread), 0, &signal));
    if (signal.si_code <= 0 || signal.si_signo == SIGSTOP)
        return 0;
    *stop = (struct stop){STOP_FAULT, .fault = {.signal = signal.si_signo,
                                                .code = signal.si_code,
                                                .address = uaddr_make((uint64_t)signal.si_addr)}};
    if (signal.si_signo == SIGSYS) {
        stop->reason = STOP_SYSCALL;
        thread->registers.orig_rax = (uint64_t)signal.si_syscall;
    }
    return 0;
}

static int64_t hear_of_stop(struct traced_thread *thread, int status)
{
    bool was_running = thread->state == HOST_RUNNING;
    thread->state = HOST_STOPPED;
    if (!thread->order || list_is_linked(&thread->queued))
        return 0;
    if (!was_running)
        return carry_out(thread);
    if (status >> 8)
        return name_offspring(thread);
    struct stop stop = {.reason = STOP_INTERRUPT};
    TRY(trace(PTRACE_GETREGS, tid_of(thread), 0, &thread->registers));
    TRY(status == CALL_STOP ? describe_call(thread, &stop) : describe_signal(thread, &stop));
    if (stop.reason == STOP_INTERRUPT && thread->order == ORDER_PIECE)
        return resume(thread, 0);
    finish(thread, stop);
    return 0;
}

static void take_stop(struct traced_thread *thread, int tid)
{
    siginfo_t event = {0};
    HOST_SYSCALL(SYS_waitid, P_PID, tid, &event, WSTOPPED | WNOHANG | __WALL);
    if (!event.si_pid)
        return;
    struct tree_link *stranger = thread ? NULL : NEW(struct tree_link);
    if (stranger)
        tree_insert(&tracer.strangers, stranger, (uint64_t)tid);
    else if (!thread)
        HOST_SYSCALL(SYS_kill, tid, SIGKILL);
    else if (!thread->tracee->dead && hear_of_stop(thread, event.si_status) < 0)
        give_up_on(thread->tracee);
    kill_strangers();
}

static void take_exit(struct traced_thread *thread, int tid)
{
    if (thread)
        give_up_on(thread->tracee);
    tracer.reaping_is_held_up = thread && thread->tracee->copies;
    if (tracer.reaping_is_held_up)
        return;
    siginfo_t event;
    HOST_SYSCALL(SYS_waitid, P_PID, tid, &event, WEXITED | WNOHANG | __WALL);
    forget_stranger(tid);
    if (thread) {
        tree_remove(&tracer.threads, &thread->by_tid);
        tracee_put(thread->tracee);
    }
}

/* Gives whether there was one. */
static bool take_event(void)
{
    siginfo_t event = {0};
    HOST_SYSCALL(SYS_waitid, P_ALL, 0, &event,
                 WSTOPPED | WNOHANG | WNOWAIT | __WALL | (tracer.reaping_is_held_up ? 0 : WEXITED));
    struct traced_thread *thread =
        TREE_FIND(&tracer.threads, (uint64_t)event.si_pid, struct traced_thread, by_tid);
    if (event.si_code == CLD_TRAPPED || event.si_code == CLD_STOPPED)
        take_stop(thread, event.si_pid);
    else if (event.si_pid)
        take_exit(thread, event.si_pid);
    return event.si_pid;
}

/* Gives whether it has dealt with everything. */
static bool take_turn(void)
{
    for (struct traced_thread *thread;
         (thread = LIST_POP(&tracer.orders, struct traced_thread, queued));) {
        if (thread->state == HOST_STOPPED && !thread->tracee->dead && carry_out(thread) < 0)
            give_up_on(thread->tracee);
    }
    tracer.reaping_is_held_up = false;
    for (size_t count = 0; count < EVENTS_PER_TURN; count++) {
        if (!take_event())
            return true;
    }
    return false;
}

static _Noreturn void trace_for_good(void)
{
    for (;;) {
        kernel_lock();
        bool sleeps = tracer.asleep = take_turn();
        bool summons = tracer.has_woken_fiber;
        tracer.has_woken_fiber = false;
        kernel_unlock();
        if (summons)
            ring(tracer.workers.fd);
        struct pollfd sources[] = {{tracer.children_fd, POLLIN, 0}, {tracer.wake_fd, POLLIN, 0}};
        HOST_SYSCALL(SYS_ppoll, sources, ARRAY_LENGTH(sources),
                     sleeps ? NULL : &(struct timespec){0});
        for (size_t index = 0; index < ARRAY_LENGTH(sources); index++) {
            struct signalfd_siginfo ignored;
            if (sources[index].revents)
                host_read(sources[index].fd, SPAN_OF(ignored), HOST_OWN_POSITION, 0);
        }
    }
}

struct start {
    struct traced_thread *zygote;
    int time_page_fd, files_fd;
    const char **step;
    int result;
    sem_t done;
};

/* Until it posts `done`, the thread that has the kernel lock is waiting. */
static void *run_tracer(void *argument)
{
    struct start *start = argument;
    int pid = traced_zygote_fork(start->time_page_fd, start->files_fd, start->step);
    if (pid > 0) {
        adopt(start->zygote, pid);
        start->zygote->state = HOST_STOPPED;
    }
    int result = start->result = pid < 0 ? pid : (int)read_fpu(start->zygote);
    crash_prepare_thread();
    sem_post(&start->done);
    if (result == 0)
        trace_for_good();
    return NULL;
}

/* The worker goes on to run whatever is runnable. The count never has to be read. */
static void note_summons(struct watch *watch, uint32_t events)
{
    (void)watch, (void)events;
}

int tracer_start(struct traced_thread *zygote, int time_page_fd, int files_fd, const char **step)
{
    *step = "starting the tracing thread";
    tracer.children_fd = TRY(stubs_listen_for_children());
    tracer.wake_fd = TRY((int)HOST_SYSCALL(SYS_eventfd2, 0, EFD_NONBLOCK));
    int workers_fd = TRY((int)HOST_SYSCALL(SYS_eventfd2, 0, EFD_NONBLOCK));
    TRY(watch_start(&tracer.workers, workers_fd, POLLIN, note_summons));
    static struct start start;
    start = (struct start){zygote, time_page_fd, files_fd, .step = step};
    sem_init(&start.done, false, 0);
    pthread_t thread;
    TRY(-pthread_create(&thread, NULL, run_tracer, &start));
    while (sem_wait(&start.done) < 0)
        continue;
    return start.result;
}
