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
enum { CHECK_IN_PATIENCE_SECONDS = 60 };

enum { FEW_STUBS = 256, SWEEP_DELAY = 10 * MILLISECOND };

static struct tree expected; /* by nonce */
static struct tree living;   /* by pid */
static struct list unused;
static struct watch child_watch;
static struct timer sweep_timer;
static bool reaping_is_held_up;
static uint64_t early_deaths; /* of children that had not checked in */

void stubs_free_unused(void)
{
    if (poller_is_scanning())
        return;
    for (struct stub *stub = NULL; (stub = LIST_POP(&unused, struct stub, link));) {
        LIST_FOR_EACH (struct thread, thread, &stub->threads, in_stub)
            thread_destroy(thread);
        host_close(stub->slots_fd);
        heap_free(stub);
    }
}

static void stub_put(struct stub *stub)
{
    if (!refcount_drop(&stub->references))
        return;
    list_append(&unused, &stub->link);
    stubs_free_unused();
}

static void set_state(struct stub *stub, enum stub_state state)
{
    stub->state = state;
    waiters_wake(&stub->waiters);
}

static void mark_dead(struct stub *stub)
{
    set_state(stub, STUB_DEAD);
    LIST_FOR_EACH (struct thread, thread, &stub->threads, in_stub) {
        doorbell_forget(thread);
        if (thread->context.lost)
            thread->context.lost(thread->context.owner);
    }
}

void stub_kill(struct stub *stub)
{
    if (stub->state == STUB_DEAD)
        return;
    if (stub->pid) {
        HOST_SYSCALL(SYS_kill, stub->pid, SIGKILL);
    } else {
        tree_remove(&expected, &stub->by_key);
        strays_suspect();
    }
    mark_dead(stub);
}

/* Ends the wait for its check-in. While no stub lives, it can only be the zygote. */
static void note_early_death(int pid)
{
    early_deaths++;
    TREE_FOR_EACH (struct stub, stub, &expected, by_key) {
        if (stub->announced_pid == pid || living.length == 0)
            stub_kill(stub);
    }
}

void stub_release(struct space *space)
{
    stub_kill(stub_of(space));
    stub_put(stub_of(space));
}

/* Gives whether it reaped one. */
static bool reap(idtype_t which, uint32_t pid)
{
    siginfo_t ended = {0};
    HOST_SYSCALL(SYS_waitid, which, pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (!ended.si_pid)
        return false;
    struct stub *stub = TREE_FIND(&living, (uint64_t)ended.si_pid, struct stub, by_key);
    if (stub && stub->state != STUB_DEAD) {
        stub_time(&stub->space);
        mark_dead(stub);
    }
    if (stub && stub->copies) {
        reaping_is_held_up = true;
        return false;
    }
    HOST_SYSCALL(SYS_waitid, P_PID, ended.si_pid, &ended, WEXITED | WNOHANG);
    if (stub) {
        tree_remove(&living, &stub->by_key);
        stub_put(stub);
    } else {
        note_early_death(ended.si_pid);
    }
    return true;
}

static void reap_children(void)
{
    reaping_is_held_up = false;
    while (reap(P_ALL, 0))
        continue;
}

static void sweep(struct timer *timer)
{
    (void)timer;
    reap_children();
}

void stub_copy_ended(struct stub *stub)
{
    if (--stub->copies == 0 && reaping_is_held_up)
        reap_children();
}

static void hear_of_children(struct watch *watch, uint32_t events)
{
    (void)events;
    struct signalfd_siginfo signal = {0};
    host_read(watch->fd, SPAN_OF(signal), HOST_OWN_POSITION, 0);
    if (living.length <= FEW_STUBS) {
        reap_children();
        return;
    }
    /* Signals merge, so there may be others. But the host looks at every stub to find them. */
    reap(P_PID, signal.ssi_pid);
    if (!timer_is_running(&sweep_timer))
        timer_start(&sweep_timer, clock_deadline_after(SWEEP_DELAY), sweep);
}

int stubs_start(void)
{
    int fd = TRY(stubs_listen_for_children());
    return watch_start(&child_watch, fd, POLLIN, hear_of_children);
}

size_t stubs_starting(void)
{
    return expected.length;
}

bool stub_is_known(int pid)
{
    return tree_find(&living, (uint64_t)pid);
}

struct thread *stub_check_in(int pid, uint64_t nonce)
{
    struct stub *stub = TREE_FIND(&expected, nonce, struct stub, by_key);
    if (stub_is_known(pid) || !host_child_lives(pid))
        return NULL;
    if (!stub) { /* its fork was abandoned */
        HOST_SYSCALL(SYS_kill, pid, SIGKILL);
        return NULL;
    }
    tree_remove(&expected, &stub->by_key);
    tree_insert(&living, &stub->by_key, (uint64_t)pid);
    refcount_take(&stub->references);
    stub->pid = pid;
    strays_note_pid(pid);
    doorbell_register(stub->first_thread, pid);
    return stub->first_thread;
}

/* The other half of check_in in stub/entry.S. */
static int give_mailboxes(struct thread *thread)
{
    static const struct grant map = {.call = {SYS_mmap,
                                              {SLOTS_BASE, SLOTS_BYTES, PROT_READ | PROT_WRITE,
                                               MAP_SHARED | MAP_FIXED, STUB_FILE_SLOT}}};
    TRY(thread_wait(thread));
    TRY(notification_put_file(thread, thread->stub->slots_fd));
    notification_answer(thread, 0, false);
    return grant_next_request(thread, &map);
}

static void set_up(void *argument)
{
    struct stub *stub = argument;
    struct thread *thread = stub->first_thread;
    thread_set_patience(thread, CHECK_IN_PATIENCE_SECONDS);
    int result = give_mailboxes(thread);
    timer_stop(&thread->patience_timer);
    thread->commanded = false;
    if (result < 0)
        stub_kill(stub);
    else
        set_state(stub, STUB_READY);
    stub_put(stub);
}

static int make_slots_file(void)
{
    int fd = TRY(host_memory_file("mailboxes", SLOTS_BYTES));
    /* The Sentry maps it, so nobody may shrink it. */
    CHECK(HOST_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
    return fd;
}

int stub_expect(struct platform *platform, uint32_t slot, struct stub **expectation)
{
    struct stub *stub = NEW(struct stub);
    if (!stub)
        return -ENOMEM;
    *stub = (struct stub){.space = {platform},
                          .references = REFCOUNT_ONE,
                          .slots_fd = make_slots_file(),
                          .first_slot = slot};
    stub->first_thread = stub->slots_fd < 0 ? NULL : thread_create(stub, slot);
    if (!stub->first_thread || !fiber_spawn(set_up, stub)) {
        stub_put(stub);
        return -ENOMEM;
    }
    refcount_take(&stub->references);
    stub->first_thread->commanded = true;
    tree_insert(&expected, &stub->by_key, random_u64());
    *expectation = stub;
    return 0;
}

int stub_await(struct stub *stub)
{
    while (stub->state == STUB_STARTING)
        waiters_sleep(&stub->waiters);
    return stub->state == STUB_READY ? 0 : -ESRCH;
}

/* The parent goes on without waiting for the child to check in. */
static int fork_stub(struct thread *parent, struct stub **child)
{
    struct stub *stub = NULL;
    TRY(stub_expect(parent->context.space->platform, parent->slot, &stub));
    uint64_t deaths_before = early_deaths;
    int64_t pid = thread_clone(parent, FORK_FLAGS, 0, stub->by_key.key);
    if (pid < 0) {
        stub_release(&stub->space);
        return (int)pid;
    }
    stub->announced_pid = (int)pid;
    if (early_deaths != deaths_before && !stub->pid && !host_child_lives((int)pid))
        stub_kill(stub);
    *child = stub;
    return 0;
}

int stub_fork(struct thread *parent, struct stub **child)
{
    strays_begin_fork();
    int result = fork_stub(parent, child);
    strays_end_fork();
    return result;
}

struct cpu_time stub_time(struct space *space)
{
    struct stub *stub = stub_of(space);
    if (stub->state == STUB_READY)
        stub_measure_time(stub->pid, &stub->time);
    return stub->time;
}
