#include "tests/fuzz/sentry/simulation.h"

#include <errno.h>
#include <poll.h>
#include <sanitizer/lsan_interface.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/base/log.h"
#include "platform/base/syscall.h"
#include "platform/sched/internal.h"
#include "platform/sched/timer.h"
#include "sentry/core/credentials.h"

#define REALTIME_ORIGIN (1700000000 * SECOND)
#define LATEST_TIME (1000000000 * SECOND)

enum { DESCRIPTORS_COUNTED = 128, TURN_MAX = 8 };

struct fault_plan {
    uint64_t spared, count;
};

static struct simulation {
    void (*body)(void *argument);
    struct fiber *director; /* NULL once the body has returned */
    uint64_t switches_left; /* while the director waits */
    bool settled;
    void (*serve)(void);
    int64_t (*answer_for_stubs)(int64_t number, const uint64_t *arguments);
    int64_t now;
    int64_t skipped; /* by restored images, which does not count towards LATEST_TIME */
    struct tree timers;
    uint64_t random, shuffle;
    struct fault_plan faults[FAULT_KINDS];
} simulation;

static uint8_t next_byte(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + 1;
    return (uint8_t)(*state >> 56);
}

WRAPPER(void, random_fill, struct span span)
{
    for (size_t index = 0; index < span.length; index++)
        span.data[index] = next_byte(&simulation.random);
}

WRAPPER(uint64_t, random_u64, void)
{
    uint64_t value = 0;
    __wrap_random_fill(SPAN_OF(value));
    return value;
}

/* Reading it takes time, so that a loop which waits for it ends. */
WRAPPER(int64_t, clock_monotonic, void)
{
    return simulation.now += 10;
}

WRAPPER(int64_t, clock_realtime, void)
{
    return REALTIME_ORIGIN + simulation.now;
}

WRAPPER(int64_t, clock_deadline_after, int64_t duration)
{
    int64_t deadline = 0;
    return __builtin_add_overflow(simulation.now, duration, &deadline) ? NEVER : deadline;
}

WRAPPER(void, timer_stop, struct timer *timer)
{
    if (timer_is_running(timer))
        tree_remove(&simulation.timers, &timer->link);
}

WRAPPER(void, timer_start, struct timer *timer, int64_t deadline, timer_expired *expired)
{
    __wrap_timer_stop(timer);
    timer->expired = expired;
    if (deadline != NEVER)
        tree_insert(&simulation.timers, &timer->link, (uint64_t)MAX(deadline, INT64_C(0)));
}

WRAPPER(void, timers_skip_to, int64_t time)
{
    simulation.skipped += MAX(simulation.now, time) - simulation.now;
    simulation.now = MAX(simulation.now, time);
}

static void expire_timers(void)
{
    for (size_t left = simulation.timers.length; left > 0; left--) {
        struct timer *timer = TREE_FIRST(&simulation.timers, struct timer, link);
        if (!timer || (int64_t)timer->link.key > simulation.now)
            return;
        __wrap_timer_stop(timer);
        timer->expired(timer);
    }
}

void simulation_advance(int64_t duration)
{
    int64_t left = LATEST_TIME - (simulation.now - simulation.skipped);
    simulation.now += MAX(MIN(duration, left), INT64_C(0));
    struct fiber *fiber = fiber_detach();
    expire_timers();
    fiber_attach(fiber);
}

bool simulation_skip_to_timer(void)
{
    struct timer *timer = TREE_FIRST(&simulation.timers, struct timer, link);
    if (timer)
        simulation_advance((int64_t)timer->link.key - simulation.now);
    return timer;
}

void simulation_shuffle(uint64_t seed)
{
    simulation.shuffle = seed;
}

WRAPPER(void, fiber_yield, void)
{
    if (simulation.switches_left && --simulation.switches_left == 0)
        fiber_wake(simulation.director);
    unsigned draw = simulation.shuffle ? next_byte(&simulation.shuffle) : 0;
    for (unsigned turns = draw % 4 == 1 ? draw / 4 % TURN_MAX + 1 : 1; turns > 0; turns--)
        fiber_requeue();
}

WRAPPER(struct fiber *, host_call_begin, enum host_wait wait)
{
    (void)wait;
    if (fiber_current())
        __wrap_fiber_yield();
    return fiber_current();
}

WRAPPER(void, host_call_end, struct fiber *fiber)
{
    if (fiber)
        __wrap_fiber_yield();
}

bool simulation_settle(uint64_t switches)
{
    simulation.settled = false;
    simulation.switches_left = switches;
    while (simulation.switches_left)
        fiber_park();
    return simulation.settled;
}

void simulation_fail(enum fault_kind kind, uint64_t spared, uint64_t count)
{
    simulation.faults[kind] = (struct fault_plan){spared, count};
}

bool simulation_will_fail(enum fault_kind kind)
{
    return simulation.faults[kind].count;
}

static bool fails(enum fault_kind kind)
{
    struct fault_plan *plan = &simulation.faults[kind];
    if (!plan->count)
        return false;
    if (plan->spared) {
        plan->spared--;
        return false;
    }
    plan->count--;
    return true;
}

WRAPPER(void *, pool_allocate, struct pool *pool)
{
    return fails(FAULT_ALLOCATION) ? NULL : REAL(pool_allocate)(pool);
}

WRAPPER(void *, heap_allocate, size_t count, size_t element_size)
{
    return fails(FAULT_ALLOCATION) ? NULL : REAL(heap_allocate)(count, element_size);
}

WRAPPER(void *, heap_resize, void *memory, size_t count, size_t element_size)
{
    return fails(FAULT_ALLOCATION) ? NULL : REAL(heap_resize)(memory, count, element_size);
}

WRAPPER(char *, heap_string, struct bytes bytes)
{
    return fails(FAULT_ALLOCATION) ? NULL : REAL(heap_string)(bytes);
}

/* The error that the call is made to fail with, or zero if it cannot fail. */
static int plausible_error(int64_t number)
{
    switch (number) {
    case SYS_close:
    case SYS_munmap:
    case SYS_madvise:
    case SYS_epoll_wait:
        return 0;
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_epoll_ctl:
    case SYS_ppoll:
    case SYS_memfd_create:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_getsockopt:
    case SYS_setsockopt:
        return ENOMEM;
    case SYS_preadv2:
    case SYS_pwritev2:
    case SYS_fstat:
    case SYS_lseek:
    case SYS_ftruncate:
    case SYS_fallocate:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_ioctl:
    case SYS_shutdown:
        return EIO;
    default:
        log_fatal("the Sentry tried host call %d", (int)number);
    }
}

static bool is_about_stubs(int64_t number)
{
    return number == SYS_kill || number == SYS_tgkill || number == SYS_waitid ||
           number == SYS_futex || number == SYS_ioctl || number == SYS_clock_gettime ||
           number == SYS_process_vm_readv || number == SYS_process_vm_writev;
}

void simulation_set_stubs(int64_t (*answer)(int64_t number, const uint64_t *arguments))
{
    simulation.answer_for_stubs = answer;
}

#ifndef INSTRUMENTED_BUILD /* as when it is only linted */
int host_syscall_diverted(int64_t number, const uint64_t *arguments, int64_t *result);
#endif

int host_syscall_diverted(int64_t number, const uint64_t *arguments, int64_t *result)
{
    static bool is_inside;
    if (!simulation.body || is_inside)
        return false;
    if (simulation.answer_for_stubs && is_about_stubs(number)) {
        *result = simulation.answer_for_stubs(number, arguments);
        return true;
    }
    int error = plausible_error(number);
    if (number == SYS_epoll_ctl && arguments[1] == EPOLL_CTL_DEL)
        return false;
    if (error && fails(FAULT_HOST_CALL)) {
        *result = -error;
        return true;
    }
    if (!simulation.serve || number != SYS_pwritev2)
        return false;
    is_inside = true;
    *result = host_syscall6(number, arguments[0], arguments[1], arguments[2], arguments[3],
                            arguments[4], arguments[5]);
    simulation.serve();
    is_inside = false;
    return true;
}

void simulation_set_peer(void (*serve)(void))
{
    simulation.serve = serve;
}

static size_t count_descriptors(void)
{
    struct pollfd all[DESCRIPTORS_COUNTED];
    for (int fd = 0; fd < DESCRIPTORS_COUNTED; fd++)
        all[fd] = (struct pollfd){.fd = fd};
    CHECK(poll(all, DESCRIPTORS_COUNTED, 0) >= 0);
    size_t count = 0;
    for (int fd = 0; fd < DESCRIPTORS_COUNTED; fd++)
        count += all[fd].revents != POLLNVAL;
    return count;
}

static void direct(void *argument)
{
    struct caller caller = {.credentials = credentials_create()};
    caller_enter(&caller);
    simulation.body(argument);
    credentials_put(caller.credentials);
    simulation.director = NULL;
}

void simulation_report(const char *finding)
{
    __lsan_do_recoverable_leak_check();
    log_fatal("%s", finding);
}

static void require(bool holds, const char *finding)
{
    if (!holds)
        simulation_report(finding);
}

/* It waits for something other than settling, as a checkpoint does for its tasks. */
static void pass_time_for_director(void)
{
    const struct timer *timer = TREE_FIRST(&simulation.timers, struct timer, link);
    require(timer, "every fiber is parked for good");
    simulation.now = MAX(simulation.now, (int64_t)timer->link.key);
    expire_timers();
}

static void run_fibers(void)
{
    static struct execution home;
    for (fibers_run(&home); simulation.director; fibers_run(&home)) {
        watches_wait(false);
        if (fibers_are_runnable())
            continue;
        if (!simulation.switches_left) {
            pass_time_for_director();
            continue;
        }
        simulation.switches_left = 0;
        simulation.settled = true;
        fiber_wake(simulation.director);
    }
}

void simulation_run(void (*body)(void *argument), void *argument)
{
    static bool has_scheduler;
    CHECK(has_scheduler || sched_init() == 0);
    has_scheduler = true;
    heap_watch_surplus(NULL); /* its timer would depend on earlier runs, and outlast this one */
    size_t objects = heap_live_count();
    size_t descriptors = count_descriptors();
    simulation = (struct simulation){.body = body, .now = SECOND};
    simulation.director = fiber_spawn(direct, argument);
    CHECK(simulation.director);
    run_fibers();
    simulation.body = NULL;
    require(simulation.timers.length == 0, "a timer is still running");
    require(heap_live_count() == objects, "an object is still live");
    require(count_descriptors() == descriptors, "a host descriptor is still open");
}

/* A file that has counters itself cannot declare these. */
extern uint8_t __start___sancov_cntrs[], __stop___sancov_cntrs[];
static volatile uint8_t *shared_counters;

static size_t counter_count(void)
{
    return (uintptr_t)__stop___sancov_cntrs - (uintptr_t)__start___sancov_cntrs;
}

__attribute__((no_sanitize("address", "undefined"))) static void
copy_counters(volatile uint8_t *to, const volatile uint8_t *from)
{
    for (size_t left = counter_count(); left > 0; left--)
        *to++ = *from++;
}

void simulation_exit(void)
{
    copy_counters(shared_counters, __start___sancov_cntrs);
    _exit(0);
}

void simulation_run_apart(void (*body)(void *argument), void *argument)
{
    if (!shared_counters)
        shared_counters =
            mmap(NULL, counter_count(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared_counters != MAP_FAILED);
    pid_t child = fork();
    if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0)
        simulation_run(body, argument);
    int status = 0;
    CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
    copy_counters(__start___sancov_cntrs, shared_counters);
}
