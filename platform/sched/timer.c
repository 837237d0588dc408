/* All timers share one timerfd, which is set again only when it would fire too late. */
#include "platform/sched/timer.h"

#include <poll.h>
#include <sys/timerfd.h>

#include "platform/base/heap.h"
#include "platform/base/syscall.h"
#include "platform/sched/internal.h"
#include "platform/sched/watch.h"

static struct tree timers;
static struct watch alarm_watch;
static int64_t alarm_deadline = NEVER;

static void set_alarm(int64_t deadline)
{
    if (deadline >= alarm_deadline)
        return;
    alarm_deadline = deadline;
    int64_t delay = MAX(deadline - clock_monotonic(), INT64_C(1));
    struct itimerspec setting = {.it_value = {delay / SECOND, delay % SECOND}};
    CHECK(HOST_SYSCALL(SYS_timerfd_settime, alarm_watch.fd, 0, &setting, NULL) == 0);
}

static void expire_timers(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    int64_t now = clock_monotonic();
    alarm_deadline = 0; /* callbacks that start timers need not set the alarm */
    /* The bound stops a timer that restarts itself in the past from keeping the lock. */
    for (size_t left = timers.length; left > 0; left--) {
        struct timer *timer = TREE_FIRST(&timers, struct timer, link);
        if (!timer || (int64_t)timer->link.key > now)
            break;
        timer_stop(timer);
        timer->expired(timer);
    }
    alarm_deadline = NEVER;
    struct timer *next = TREE_FIRST(&timers, struct timer, link);
    if (next)
        set_alarm((int64_t)next->link.key);
}

static void trim_heap(struct timer *timer)
{
    (void)timer;
    heap_trim();
    fibers_trim();
}

/* Memory that is wanted again within the second is not faulted in twice. */
static void trim_heap_soon(void)
{
    static struct timer timer;
    if (!timer_is_running(&timer))
        timer_start(&timer, clock_deadline_after(SECOND), trim_heap);
}

int timers_init(void)
{
    int fd = TRY((int)HOST_SYSCALL(SYS_timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC));
    clock_monotonic();
    heap_watch_surplus(trim_heap_soon);
    return watch_start(&alarm_watch, fd, POLLIN, expire_timers);
}

void timer_start(struct timer *timer, int64_t deadline, timer_expired *expired)
{
    timer_stop(timer);
    if (deadline == NEVER)
        return;
    deadline = MAX(deadline, INT64_C(0));
    timer->expired = expired;
    tree_insert(&timers, &timer->link, (uint64_t)deadline);
    set_alarm(deadline);
}

void timer_stop(struct timer *timer)
{
    if (timer_is_running(timer))
        tree_remove(&timers, &timer->link);
}

void timers_skip_to(int64_t time)
{
    int64_t skipped = MAX(time - clock_monotonic(), INT64_C(0));
    clock_skip(skipped);
    TREE_FOR_EACH (struct timer, timer, &timers, link)
        timer->link.key = MIN(timer->link.key + (uint64_t)skipped, (uint64_t)NEVER);
    alarm_deadline = MIN(alarm_deadline, NEVER - skipped) + skipped;
}
