/* The life of a stub: forked, checked in, given its mailboxes, killed and reaped. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "platform/base/random.h"
#include "platform/base/syscall.h"
#include "platform/sched/watch.h"
#include "platform/systrap/internal.h"

/* A parent can report a child that does not exist. */
#define CHECK_IN_PATIENCE (60 * SECOND)

/* Below this the host's ticks are too coarse to tell user from system time. */
#define TIME_SPLIT_MIN (4 * MILLISECOND)

enum cpu_clock { CPU_CLOCK_TICKED, CPU_CLOCK_TICKED_USER, CPU_CLOCK_EXACT };

struct process_waiter {
    struct list_link link;
    struct fiber *fiber;
};

static struct tree expected; /* by nonce */
static struct tree living;   /* by pid */
static struct list unused;
static struct watch child_watch;
static bool reaping_is_held_up;

void processes_free_unused(void)
{
    if (poller_is_scanning())
        return;
    for (struct process *process = NULL; (process = LIST_POP(&unused, struct process, link));) {
        LIST_FOR_EACH (struct thread, thread, &process->threads, in_process)
            thread_destroy(thread);
        host_close(process->slots_fd);
        heap_free(process);
    }
}

static void process_put(struct process *process)
{
    if (!refcount_drop(&process->references))
        return;
    list_append(&unused, &process->link);
    processes_free_unused();
}

void process_sleep(struct process *process)
{
    struct process_waiter waiter = {.fiber = fiber_current()};
    list_append(&process->waiters, &waiter.link);
    fiber_park();
    list_remove(&waiter.link);
}

void process_wake_waiters(struct process *process)
{
    LIST_FOR_EACH (struct process_waiter, waiter, &process->waiters, link)
        fiber_wake(waiter->fiber);
}

static void set_state(struct process *process, enum process_state state)
{
    process->state = state;
    process_wake_waiters(process);
}

static void mark_dead(struct process *process)
{
    set_state(process, PROCESS_DEAD);
    LIST_FOR_EACH (struct thread, thread, &process->threads, in_process)
        doorbell_forget(thread);
}

void process_kill(struct process *process)
{
    if (process->state == PROCESS_DEAD)
        return;
    if (process->pid) {
        HOST_SYSCALL(SYS_kill, process->pid, SIGKILL);
    } else {
        tree_remove(&expected, &process->by_key);
        strays_suspect();
    }
    mark_dead(process);
}

void process_release(struct space *space)
{
    process_kill(process_of(space));
    process_put(process_of(space));
}

static void reap_children(void)
{
    for (;;) {
        siginfo_t ended = {0};
        HOST_SYSCALL(SYS_waitid, P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT);
        if (!ended.si_pid)
            return;
        struct process *process =
            TREE_FIND(&living, (uint64_t)ended.si_pid, struct process, by_key);
        if (process && process->state != PROCESS_DEAD) {
            process_time(&process->space);
            mark_dead(process);
        }
        reaping_is_held_up = process && process->copies;
        if (reaping_is_held_up)
            return;
        HOST_SYSCALL(SYS_waitid, P_PID, ended.si_pid, &ended, WEXITED | WNOHANG);
        if (process) {
            tree_remove(&living, &process->by_key);
            process_put(process);
        }
    }
}

void process_copy_ended(struct process *process)
{
    if (--process->copies == 0 && reaping_is_held_up)
        reap_children();
}

static void hear_of_children(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo signal;
    host_read(watch->fd, SPAN_OF(signal), HOST_OWN_POSITION, 0);
    reap_children();
}

int processes_start(void)
{
    uint64_t mask = UINT64_C(1) << (SIGCHLD - 1);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return -errno;
    TRY((int)HOST_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof(mask)));
    int fd =
        TRY((int)HOST_SYSCALL(SYS_signalfd4, -1, &mask, sizeof(mask), SFD_NONBLOCK | SFD_CLOEXEC));
    return watch_start(&child_watch, fd, POLLIN, hear_of_children);
}

bool processes_are_starting(void)
{
    return expected.length > 0;
}

bool process_is_known(int pid)
{
    return tree_find(&living, (uint64_t)pid);
}

struct thread *process_check_in(int pid, uint64_t nonce)
{
    struct process *process = TREE_FIND(&expected, nonce, struct process, by_key);
    if (!process || process_is_known(pid) || !host_child_lives(pid))
        return NULL;
    tree_remove(&expected, &process->by_key);
    tree_insert(&living, &process->by_key, (uint64_t)pid);
    refcount_take(&process->references);
    process->pid = pid;
    doorbell_register(process->first_thread, pid);
    return process->first_thread;
}

static void give_up_waiting(struct timer *timer)
{
    process_kill(CONTAINER_OF(timer, struct thread, interrupt_timer)->process);
}

/* The other half of check_in in stub/entry.S. */
static int give_mailboxes(struct thread *thread)
{
    static const struct grant map = {.call = {SYS_mmap,
                                              {SLOTS_BASE, SLOTS_BYTES, PROT_READ | PROT_WRITE,
                                               MAP_SHARED | MAP_FIXED, STUB_FILE_SLOT}}};
    static const struct grant keep_from_children = {
        .call = {SYS_madvise, {SLOTS_BASE, SLOTS_BYTES, MADV_DONTFORK}}};
    TRY(thread_wait(thread));
    TRY(notification_put_file(thread, thread->process->slots_fd, true));
    TRY(grant_next_request(thread, &map));
    return grant_next_request(thread, &keep_from_children);
}

static void set_up(void *argument)
{
    struct process *process = argument;
    struct thread *thread = process->first_thread;
    timer_start(&thread->interrupt_timer, clock_deadline_after(CHECK_IN_PATIENCE), give_up_waiting);
    int result = give_mailboxes(thread);
    timer_stop(&thread->interrupt_timer);
    thread->commanded = false;
    if (result < 0)
        process_kill(process);
    else
        set_state(process, PROCESS_READY);
    process_put(process);
}

static int make_slots_file(void)
{
    int fd = TRY(host_memory_file("mailboxes", SLOTS_BYTES));
    /* The Sentry maps it, so nobody may shrink it. */
    CHECK(HOST_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
    return fd;
}

int process_expect(struct platform *platform, uint32_t slot, struct process **expectation)
{
    struct process *process = NEW(struct process);
    if (!process)
        return -ENOMEM;
    *process = (struct process){.space = {platform},
                                .references = REFCOUNT_ONE,
                                .slots_fd = make_slots_file(),
                                .first_slot = slot};
    process->first_thread = process->slots_fd < 0 ? NULL : thread_create(process, slot);
    if (!process->first_thread || !fiber_spawn(set_up, process)) {
        process_put(process);
        return -ENOMEM;
    }
    refcount_take(&process->references);
    process->first_thread->commanded = true;
    tree_insert(&expected, &process->by_key, random_u64());
    *expectation = process;
    return 0;
}

int process_await(struct process *process)
{
    while (process->state == PROCESS_STARTING)
        process_sleep(process);
    return process->state == PROCESS_READY ? 0 : -ESRCH;
}

/* The parent goes on without waiting for the child to check in. */
int process_fork(struct thread *parent, struct process **child)
{
    struct process *process = NULL;
    TRY(process_expect(parent->context.space->platform, parent->slot, &process));
    int64_t pid = thread_clone(parent, FORK_FLAGS, 0, process->by_key.key);
    if (pid < 0) {
        process_release(&process->space);
        return (int)pid;
    }
    *child = process;
    return 0;
}

static int64_t read_cpu_clock(const struct process *process, enum cpu_clock kind)
{
    struct timespec time = {0};
    HOST_SYSCALL(SYS_clock_gettime, (int)(~(uint32_t)process->pid << 3 | kind), &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* Shares the exact total out as the host's ticks do, without either part going backwards. */
struct cpu_time process_time(struct space *space)
{
    struct process *process = process_of(space);
    struct cpu_time *time = &process->time;
    int64_t total = process->state == PROCESS_READY ? read_cpu_clock(process, CPU_CLOCK_EXACT) : 0;
    if (total <= time->user + time->system)
        return *time;
    int64_t ticked = total >= TIME_SPLIT_MIN ? read_cpu_clock(process, CPU_CLOCK_TICKED) : 0;
    int64_t user = ticked ? MIN(read_cpu_clock(process, CPU_CLOCK_TICKED_USER), ticked) : 0;
    int64_t system = ticked ? (int64_t)((__int128)total * (ticked - user) / ticked) : 0;
    time->system = MIN(MAX(system, time->system), total - time->user);
    time->user = total - time->system;
    return *time;
}
