#include "sentry/kernel/clocks.h"

#include <time.h>

#include "sentry/core/duration.h"
#include "sentry/core/image.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"

/* A negative clock id is the complement of a process or thread id, above these three bits. */
enum { ID_SHIFT = 3, ID_OF_THREAD = 4, ID_MEASURE_MASK = 3, ID_USER_TIME = 1, ID_DESCRIPTOR = 3 };

#define PROCESSOR_CHECK_MIN MILLISECOND
#define REPEAT_CHECK_MIN (50 * MICROSECOND)

static int find_processor_clock(struct task *task, int id, struct guest_clock *clock)
{
    int subject = ~(id >> ID_SHIFT);
    struct task *target = subject ? kernel_find_task(task->kernel, subject) : task;
    if (!target || (id & ID_MEASURE_MASK) == ID_DESCRIPTOR)
        return -EINVAL;
    bool of_thread = id & ID_OF_THREAD;
    if (of_thread ? target->process != task->process
                  : target != task && target != target->process->leader)
        return -EINVAL;
    *clock = (struct guest_clock){of_thread ? CLOCK_OF_THREAD : CLOCK_OF_PROCESS,
                                  (id & ID_MEASURE_MASK) == ID_USER_TIME,
                                  of_thread ? target->tid : target->process->pid, task->kernel};
    return 0;
}

int clock_find(struct task *task, int id, struct guest_clock *clock)
{
    switch (id) {
    case CLOCK_REALTIME:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_TAI:
        *clock = (struct guest_clock){.source = CLOCK_OF_DATE, .kernel = task->kernel};
        return 0;
    case CLOCK_MONOTONIC:
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_BOOTTIME:
        *clock = (struct guest_clock){.source = CLOCK_OF_UPTIME, .kernel = task->kernel};
        return 0;
    case CLOCK_PROCESS_CPUTIME_ID:
        *clock = (struct guest_clock){CLOCK_OF_PROCESS, false, task->process->pid, task->kernel};
        return 0;
    case CLOCK_THREAD_CPUTIME_ID:
        *clock = (struct guest_clock){CLOCK_OF_THREAD, false, task->tid, task->kernel};
        return 0;
    default:
        return id < 0 ? find_processor_clock(task, id, clock) : -EINVAL;
    }
}

int clock_find_for_timer(struct task *task, int id, struct guest_clock *clock)
{
    switch (id) {
    case CLOCK_MONOTONIC_RAW:
    case CLOCK_REALTIME_COARSE:
    case CLOCK_MONOTONIC_COARSE:
    case CLOCK_REALTIME_ALARM: /* as on a machine without a real-time clock chip */
    case CLOCK_BOOTTIME_ALARM:
        return -EOPNOTSUPP;
    default:
        return clock_find(task, id, clock);
    }
}

int64_t clock_read(struct guest_clock clock)
{
    if (clock.source == CLOCK_OF_UPTIME)
        return clock_monotonic();
    if (clock.source == CLOCK_OF_DATE)
        return clock_realtime();
    struct task *task = kernel_find_task(clock.kernel, clock.subject);
    if (!task)
        return -ESRCH;
    struct usage usage =
        clock.source == CLOCK_OF_THREAD ? usage_of_task(task) : usage_of_process(task->process);
    return usage.time.user + (clock.user_time_only ? 0 : usage.time.system);
}

int64_t clock_next_check(struct guest_clock clock, int64_t remaining)
{
    if (clock.source == CLOCK_OF_PROCESS)
        remaining /= sched_processor_count();
    if (clock.source == CLOCK_OF_PROCESS || clock.source == CLOCK_OF_THREAD)
        remaining = MAX(remaining, PROCESSOR_CHECK_MIN);
    return clock_deadline_after(remaining);
}

int64_t deadline_copy_in(uaddr from, enum clock_source source)
{
    if (uaddr_is_null(from))
        return NEVER;
    struct linux_timespec guest;
    TRY(COPY_IN(guest, from));
    int64_t time = TRY(timespec_to_nanoseconds(guest));
    if (source == CLOCK_OF_UPTIME || time == NEVER)
        return time;
    return clock_deadline_after(MAX(time - clock_realtime(), INT64_C(0)));
}

int timer_setting_from_guest(struct linux_itimerspec guest, struct timer_setting *setting)
{
    int64_t value = TRY(timespec_to_nanoseconds(guest.value));
    *setting = (struct timer_setting){value, TRY(timespec_to_nanoseconds(guest.interval))};
    return 0;
}

struct linux_itimerspec timer_setting_to_guest(struct timer_setting setting)
{
    return (struct linux_itimerspec){nanoseconds_to_timespec(setting.interval),
                                     nanoseconds_to_timespec(setting.value)};
}

static void check_expiry(struct timer *wakeup)
{
    clock_timer_check(CONTAINER_OF(wakeup, struct clock_timer, wakeup));
}

void clock_timer_check(struct clock_timer *timer)
{
    struct freezer *freezer = &timer->clock.kernel->freezer;
    if (freezer->held) {
        list_append(&freezer->timers, &timer->overdue_link);
        return;
    }
    int64_t now = clock_read(timer->clock);
    if (now < 0) {
        clock_timer_stop(timer);
    } else if (now < timer->next) {
        timer_start(&timer->wakeup, clock_next_check(timer->clock, timer->next - now),
                    check_expiry);
    } else {
        if (timer->interval == 0)
            timer->next = 0;
        timer->expired(timer);
    }
}

void clock_timer_set(struct clock_timer *timer, struct guest_clock clock,
                     struct timer_setting setting, bool absolute)
{
    clock_timer_stop(timer);
    timer->interval = setting.interval;
    if (setting.value == 0)
        return;
    if (!absolute && clock.source == CLOCK_OF_DATE)
        clock.source = CLOCK_OF_UPTIME; /* a change of the date must not move it */
    timer->clock = clock;
    timer->next = time_after(absolute ? 0 : MAX(clock_read(clock), INT64_C(0)), setting.value);
    clock_timer_check(timer);
}

struct timer_setting clock_timer_get(const struct clock_timer *timer)
{
    int64_t now = timer->next ? clock_read(timer->clock) : -1;
    struct timer_setting setting = {.interval = timer->interval};
    if (now >= 0 && now < timer->next)
        setting.value = timer->next - now;
    else if (now >= 0)
        setting.value =
            timer->interval ? timer->interval - (now - timer->next) % timer->interval : 1;
    return setting;
}

void clock_timer_stop(struct clock_timer *timer)
{
    timer_stop(&timer->wakeup);
    list_remove(&timer->overdue_link);
    timer->next = 0;
}

static bool is_running(const struct clock_timer *timer)
{
    return timer_is_running(&timer->wakeup) || list_is_linked(&timer->overdue_link);
}

uint64_t clock_timer_advance(struct clock_timer *timer)
{
    if (timer->next == 0 || timer->interval == 0 || is_running(timer))
        return 0;
    int64_t now = MAX(clock_read(timer->clock), timer->next);
    int64_t missed = (now - timer->next) / timer->interval;
    timer->next = time_after(timer->next + missed * timer->interval, timer->interval);
    int64_t remaining = MAX(timer->next - now, REPEAT_CHECK_MIN);
    timer_start(&timer->wakeup, clock_next_check(timer->clock, remaining), check_expiry);
    return (uint64_t)missed;
}

int guest_clock_visit(struct image *image, struct guest_clock *clock)
{
    VISIT_WITHIN(image, clock->source, CLOCK_OF_UPTIME, CLOCK_OF_THREAD);
    VISIT(image, clock->user_time_only);
    VISIT_WITHIN(image, clock->subject, 0, PID_LIMIT);
    clock->kernel = image->kernel;
    return image->error;
}

int clock_timer_visit(struct image *image, struct clock_timer *timer)
{
    guest_clock_visit(image, &timer->clock);
    VISIT_WITHIN(image, timer->next, 0, NEVER);
    VISIT_WITHIN(image, timer->interval, 0, NEVER);
    bool running = image_unsigned(image, is_running(timer), true);
    if (image->loading && running && timer->next)
        clock_timer_check(timer);
    return image->error;
}
