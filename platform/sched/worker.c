/*
 * Worker threads. Each runs whatever fibers are runnable, then waits in its duty; a worker without
 * one sleeps as a spare. A worker that is stuck in a host call loses its duty to a spare, unless
 * that duty is a processor's post.
 */
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "platform/base/syscall.h"
#include "platform/host/crash.h"
#include "platform/sched/internal.h"
#include "platform/sched/lock.h"
#include "platform/sched/source.h"
#include "platform/sched/timer.h"

/* In the order in which a free worker takes them up. */
enum duty { DUTY_NONE, DUTY_EVENTS, DUTY_LISTEN, DUTY_COUNT };

enum {
    HOST_CALL_SLOTS = 4,
    FREE_WORKERS = HOST_CALL_SLOTS + 2, /* without a post; two are kept for the duties */
    WORKERS_MAX = FREE_WORKERS + POSTS_MAX,
    WORKER_STACK_BYTES = 256 * 1024,
};

/* How long a brief host call may hold up its worker's duty. */
#define WATCHDOG_PERIOD (4 * MILLISECOND)

struct worker {
    struct execution home;
    int host_thread;
    unsigned post;
    enum duty duty;
    bool in_host_call;
    enum host_wait wait;
    struct list_link spare;
    _Atomic uint32_t summoned;
};

struct slot_waiter {
    struct list_link link;
    struct fiber *fiber;
    enum host_wait wait;
};

static struct {
    struct worker workers[WORKERS_MAX];
    unsigned worker_count;
    cpu_set_t processors;
    unsigned processor_count;
    unsigned affordable_processors;
    unsigned long posts;
    bool stopping;
    call_listener *listen;
    bool vacant[DUTY_COUNT];
    struct list spares;
    unsigned host_calls[HOST_LONG + 1];
    struct list slot_waiters;
    struct timer watchdog;
    bool called_host_lately;
} scheduler;

static void summon_spare(void)
{
    struct worker *spare = LIST_POP(&scheduler.spares, struct worker, spare);
    if (!spare)
        return;
    atomic_store(&spare->summoned, true);
    HOST_SYSCALL(SYS_futex, &spare->summoned, FUTEX_WAKE_PRIVATE, 1);
}

static void offer_duty(enum duty duty)
{
    scheduler.vacant[duty] = duty != DUTY_NONE;
    summon_spare();
}

static void relieve(struct worker *worker)
{
    if (worker->duty == DUTY_NONE && !fibers_are_runnable())
        return;
    offer_duty(worker->duty);
    worker->duty = DUTY_NONE;
}

static void take_vacant_duty(struct worker *worker)
{
    for (enum duty duty = DUTY_EVENTS; duty < DUTY_COUNT && worker->duty == DUTY_NONE; duty++) {
        if (scheduler.vacant[duty])
            worker->duty = duty;
        scheduler.vacant[duty] = false;
    }
}

static void sleep_as_spare(struct worker *worker)
{
    atomic_store(&worker->summoned, false);
    list_prepend(&scheduler.spares, &worker->spare);
    kernel_unlock();
    while (!atomic_load(&worker->summoned))
        HOST_SYSCALL(SYS_futex, &worker->summoned, FUTEX_WAIT_PRIVATE, false);
    kernel_lock();
}

static bool has_post(const struct worker *worker)
{
    return worker->post != POST_ANYWHERE;
}

static void work(struct worker *worker)
{
    for (fibers_run(&worker->home); !scheduler.stopping; fibers_run(&worker->home)) {
        if (!has_post(worker))
            take_vacant_duty(worker);
        if (has_post(worker) || worker->duty == DUTY_LISTEN)
            scheduler.listen(worker->post, worker->host_thread);
        else if (worker->duty == DUTY_EVENTS)
            watches_wait(true);
        else
            sleep_as_spare(worker);
    }
}

static void relieve_stuck_workers(struct timer *watchdog)
{
    for (unsigned index = 0; index < scheduler.worker_count; index++) {
        if (scheduler.workers[index].in_host_call)
            relieve(&scheduler.workers[index]);
    }
    if (scheduler.called_host_lately)
        timer_start(watchdog, clock_next_multiple(WATCHDOG_PERIOD), relieve_stuck_workers);
    scheduler.called_host_lately = false;
}

static struct worker *worker_of(const struct fiber *fiber)
{
    return CONTAINER_OF(fiber_home(fiber), struct worker, home);
}

/* Long calls get half of the slots at most, so that a slow disk does not hold up guest copies. */
static bool has_slot_for(enum host_wait wait)
{
    return scheduler.host_calls[HOST_BRIEF] + scheduler.host_calls[HOST_LONG] < HOST_CALL_SLOTS &&
           (wait == HOST_BRIEF || scheduler.host_calls[HOST_LONG] < HOST_CALL_SLOTS / 2);
}

static void wait_for_host_call_slot(enum host_wait wait)
{
    struct slot_waiter waiter = {.fiber = fiber_current(), .wait = wait};
    while (!has_post(worker_of(waiter.fiber)) && !has_slot_for(wait)) {
        list_append(&scheduler.slot_waiters, &waiter.link);
        fiber_park();
        list_remove(&waiter.link);
    }
}

struct fiber *host_call_begin(enum host_wait wait)
{
    if (!fiber_current() || scheduler.worker_count == 1)
        return NULL;
    wait_for_host_call_slot(wait);
    struct worker *worker = worker_of(fiber_current());
    scheduler.host_calls[wait] += !has_post(worker);
    worker->wait = wait;
    worker->in_host_call = true;
    if (wait == HOST_LONG || worker->duty == DUTY_EVENTS) {
        relieve(worker);
    } else {
        scheduler.called_host_lately = true;
        if (!timer_is_running(&scheduler.watchdog))
            timer_start(&scheduler.watchdog, clock_next_multiple(WATCHDOG_PERIOD),
                        relieve_stuck_workers);
    }
    struct fiber *fiber = fiber_detach();
    kernel_unlock();
    return fiber;
}

void host_call_end(struct fiber *fiber)
{
    if (!fiber)
        return;
    kernel_lock();
    fiber_attach(fiber);
    worker_of(fiber)->in_host_call = false;
    scheduler.host_calls[worker_of(fiber)->wait] -= !has_post(worker_of(fiber));
    LIST_FOR_EACH (struct slot_waiter, waiter, &scheduler.slot_waiters, link) {
        if (has_slot_for(waiter->wait)) {
            list_remove(&waiter->link);
            fiber_wake(waiter->fiber);
            break;
        }
    }
}

void fiber_yield(void)
{
    if (scheduler.worker_count > 1)
        relieve(worker_of(fiber_current()));
    struct fiber *fiber = fiber_detach();
    if (scheduler.worker_count > 1)
        kernel_lock_share();
    else
        watches_wait(false);
    fiber_attach(fiber);
    fiber_requeue();
}

int sched_init(void)
{
    if (sched_getaffinity(0, sizeof(scheduler.processors), &scheduler.processors) < 0)
        return -errno;
    scheduler.processor_count = (unsigned)CPU_COUNT(&scheduler.processors);
    scheduler.affordable_processors = scheduler.processor_count;
    scheduler.workers[0] = (struct worker){.host_thread = gettid(), .post = POST_ANYWHERE};
    scheduler.worker_count = 1;
    scheduler.vacant[DUTY_EVENTS] = true;
    kernel_lock();
    TRY(watches_init());
    return timers_init();
}

static _Atomic uint32_t started_threads;

static void *run_worker_thread(void *argument)
{
    struct worker *worker = argument;
    crash_prepare_thread();
    worker->host_thread = gettid();
    atomic_fetch_add(&started_threads, 1);
    HOST_SYSCALL(SYS_futex, &started_threads, FUTEX_WAKE_PRIVATE, 1);
    kernel_lock();
    work(worker);
    kernel_unlock();
    for (;;)
        HOST_SYSCALL(SYS_futex, &started_threads, FUTEX_WAIT_PRIVATE, started_threads);
    return NULL;
}

static cpu_set_t processors_of(unsigned post)
{
    cpu_set_t processors = scheduler.processors;
    for (unsigned number = 0; post != POST_ANYWHERE && number < CPU_SETSIZE; number++) {
        if (number % POSTS_MAX != post)
            CPU_CLR(number, &processors);
    }
    return processors;
}

static int start_worker(unsigned post)
{
    cpu_set_t processors = processors_of(post);
    if (CPU_COUNT(&processors) == 0)
        return 0;
    struct worker *worker = &scheduler.workers[scheduler.worker_count++];
    worker->post = post;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    int error = pthread_attr_setstacksize(&attributes, WORKER_STACK_BYTES);
    if (!error && has_post(worker)) {
        scheduler.posts |= 1UL << post;
        error = pthread_attr_setaffinity_np(&attributes, sizeof(processors), &processors);
    }
    pthread_t thread;
    error = error ?: pthread_create(&thread, &attributes, run_worker_thread, worker);
    pthread_attr_destroy(&attributes);
    return -error;
}

int sched_start_workers(void)
{
    while (scheduler.worker_count < FREE_WORKERS)
        TRY(start_worker(POST_ANYWHERE));
    for (unsigned post = 0; scheduler.listen && post < POSTS_MAX; post++)
        TRY(start_worker(post));
    /* A starting thread makes host calls that the Sentry's filter does not allow. */
    for (uint32_t started = 0;
         (started = atomic_load(&started_threads)) < scheduler.worker_count - 1;)
        HOST_SYSCALL(SYS_futex, &started_threads, FUTEX_WAIT_PRIVATE, started);
    return 0;
}

void sched_run(void)
{
    scheduler.stopping = false;
    work(&scheduler.workers[0]);
}

void sched_stop(void)
{
    scheduler.stopping = true;
}

unsigned sched_processor_count(void)
{
    return scheduler.processor_count;
}

unsigned sched_affordable_processors(void)
{
    return scheduler.affordable_processors;
}

void sched_set_affordable_processors(uint64_t count)
{
    scheduler.affordable_processors = (unsigned)MIN(count, (uint64_t)scheduler.processor_count);
}

void sched_set_listener(call_listener *listen)
{
    scheduler.listen = listen;
    offer_duty(DUTY_LISTEN);
}

unsigned long sched_posts(void)
{
    return scheduler.posts;
}

unsigned sched_current_post(void)
{
    return worker_of(fiber_current())->post;
}
