/* Interval timers and POSIX timers. */
#include <sys/time.h>
#include <time.h>

#include "sentry/core/duration.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

static int get_interval(struct task *task, int which, struct timer_setting *setting)
{
    if (which < 0 || which >= INTERVAL_TIMER_COUNT)
        return -EINVAL;
    *setting = clock_timer_get(&task->process->timers.intervals[which].timer);
    return 0;
}

static int write_interval(uaddr to, struct timer_setting setting)
{
    int64_t value = setting.value ? MAX(setting.value, MICROSECOND) : 0;
    struct linux_itimerval guest = {nanoseconds_to_timeval(setting.interval),
                                    nanoseconds_to_timeval(value)};
    return COPY_OUT(to, guest);
}

int64_t sys_getitimer(struct task *task, int which, uaddr to)
{
    struct timer_setting setting;
    TRY(get_interval(task, which, &setting));
    return write_interval(to, setting);
}

int64_t sys_setitimer(struct task *task, int which, uaddr from, uaddr old_to)
{
    struct linux_itimerval guest = {0};
    if (!uaddr_is_null(from))
        TRY(COPY_IN(guest, from));
    int64_t value = TRY(timeval_to_nanoseconds(guest.value));
    int64_t interval = TRY(timeval_to_nanoseconds(guest.interval));
    struct timer_setting old;
    TRY(get_interval(task, which, &old));
    interval_timer_set(task->process, which, (struct timer_setting){value, interval});
    return uaddr_is_null(old_to) ? 0 : write_interval(old_to, old);
}

int64_t sys_alarm(struct task *task, uint32_t seconds)
{
    int64_t left = clock_timer_get(&task->process->timers.intervals[ITIMER_REAL].timer).value;
    interval_timer_set(task->process, ITIMER_REAL, (struct timer_setting){seconds * SECOND, 0});
    return left ? (uint32_t)MAX(time_after(left, SECOND / 2) / SECOND, INT64_C(1)) : 0;
}

int64_t sys_timer_create(struct task *task, int clock_id, uaddr event_from, uaddr id_to)
{
    struct linux_sigevent event;
    bool has_event = !uaddr_is_null(event_from);
    if (has_event)
        TRY(COPY_IN(event, event_from));
    struct guest_clock clock;
    TRY(clock_find_for_timer(task, clock_id, &clock));
    int32_t id = TRY(posix_timer_create(task->process, clock, has_event ? &event : NULL));
    int result = COPY_OUT(id_to, id);
    if (result < 0)
        sys_timer_delete(task, id);
    return result;
}

int64_t sys_timer_settime(struct task *task, int id, uint32_t flags, uaddr from, uaddr old_to)
{
    if (uaddr_is_null(from))
        return -EINVAL;
    struct linux_itimerspec guest;
    struct timer_setting setting;
    TRY(COPY_IN(guest, from));
    TRY(timer_setting_from_guest(guest, &setting));
    struct posix_timer *timer = posix_timer_find(task->process, id);
    if (!timer)
        return -EINVAL;
    guest = timer_setting_to_guest(posix_timer_get(timer));
    TRY(posix_timer_set(timer, setting, flags & TIMER_ABSTIME));
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, guest);
}

int64_t sys_timer_gettime(struct task *task, int id, uaddr to)
{
    struct posix_timer *timer = posix_timer_find(task->process, id);
    if (!timer)
        return -EINVAL;
    struct linux_itimerspec guest = timer_setting_to_guest(posix_timer_get(timer));
    return COPY_OUT(to, guest);
}

int64_t sys_timer_getoverrun(struct task *task, int id)
{
    struct posix_timer *timer = posix_timer_find(task->process, id);
    return timer ? posix_timer_overrun(timer) : -EINVAL;
}

int64_t sys_timer_delete(struct task *task, int id)
{
    struct posix_timer *timer = posix_timer_find(task->process, id);
    if (!timer)
        return -EINVAL;
    posix_timer_delete(timer);
    return 0;
}
