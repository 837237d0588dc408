/* Reading clocks and usage, and sleeping. The clocks are the host's, so a guest cannot set them. */
#include <sys/resource.h>
#include <sys/timex.h>
#include <time.h>

#include "sentry/core/duration.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

#define COARSE_RESOLUTION (4 * MILLISECOND)

/* What Linux reports while no time daemon steers its clock. */
enum { UNSTEERED_ERROR = 16000000, UNSTEERED_CONSTANT = 2, UNSTEERED_TOLERANCE = 500 << 16 };

static int write_timespec(uaddr to, int64_t nanoseconds)
{
    struct linux_timespec time = nanoseconds_to_timespec(nanoseconds);
    return COPY_OUT(to, time);
}

static int64_t read_timespec(uaddr from)
{
    struct linux_timespec time;
    TRY(COPY_IN(time, from));
    return timespec_to_nanoseconds(time);
}

int64_t sys_clock_gettime(struct task *task, int id, uaddr to)
{
    struct guest_clock clock;
    TRY(clock_find(task, id, &clock));
    return write_timespec(to, TRY(clock_read(clock)));
}

int64_t sys_clock_getres(struct task *task, int id, uaddr to)
{
    struct guest_clock clock;
    TRY(clock_find(task, id, &clock));
    bool coarse = id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE;
    return uaddr_is_null(to) ? 0 : write_timespec(to, coarse ? COARSE_RESOLUTION : 1);
}

int64_t sys_gettimeofday(struct task *task, uaddr time_to, uaddr zone_to)
{
    (void)task;
    struct linux_timeval now = nanoseconds_to_timeval(clock_realtime());
    struct linux_timezone zone = {0};
    if (!uaddr_is_null(time_to))
        TRY(COPY_OUT(time_to, now));
    return uaddr_is_null(zone_to) ? 0 : COPY_OUT(zone_to, zone);
}

int64_t sys_time(struct task *task, uaddr to)
{
    (void)task;
    int64_t seconds = clock_realtime() / SECOND;
    if (!uaddr_is_null(to))
        TRY(COPY_OUT(to, seconds));
    return seconds;
}

int64_t sys_clock_settime(struct task *task, int id, uaddr from)
{
    struct guest_clock clock;
    TRY(clock_find(task, id, &clock));
    if (id > CLOCK_REALTIME)
        return -EINVAL;
    TRY(read_timespec(from));
    return -EPERM;
}

int64_t sys_settimeofday(struct task *task, uaddr time_from, uaddr zone_from)
{
    (void)task;
    struct linux_timeval time = {0};
    struct linux_timezone zone;
    if (!uaddr_is_null(time_from))
        TRY(COPY_IN(time, time_from));
    if (!uaddr_is_null(zone_from))
        TRY(COPY_IN(zone, zone_from));
    TRY(timeval_to_nanoseconds(time));
    return -EPERM;
}

int64_t sys_clock_adjtime(struct task *task, int id, uaddr address)
{
    struct linux_timex state;
    struct guest_clock clock;
    TRY(COPY_IN(state, address));
    TRY(clock_find(task, id, &clock));
    if (id != CLOCK_REALTIME)
        return -EOPNOTSUPP;
    if (state.modes != 0 && state.modes != ADJ_OFFSET_SS_READ)
        return -EPERM;
    state = (struct linux_timex){.modes = state.modes,
                                 .max_error = UNSTEERED_ERROR,
                                 .estimated_error = UNSTEERED_ERROR,
                                 .status = STA_UNSYNC,
                                 .constant = UNSTEERED_CONSTANT,
                                 .precision = 1,
                                 .tolerance = UNSTEERED_TOLERANCE,
                                 .time = nanoseconds_to_timeval(clock_realtime()),
                                 .tick = SECOND / MICROSECOND / LINUX_TICKS_PER_SECOND};
    TRY(COPY_OUT(address, state));
    return TIME_ERROR;
}

int64_t sys_adjtimex(struct task *task, uaddr address)
{
    return sys_clock_adjtime(task, CLOCK_REALTIME, address);
}

/* Gives what is left if a signal ends the sleep, else zero. */
static int64_t sleep_until(struct guest_clock clock, int64_t deadline)
{
    for (;;) {
        int64_t remaining = deadline - TRY(clock_read(clock));
        if (remaining <= 0)
            return 0;
        if (wait_sleep(clock_next_check(clock, remaining)) == -ERESTARTSYS)
            return remaining;
    }
}

int64_t sleep_resume(struct task *task, struct sleep_restart record)
{
    struct guest_clock clock;
    TRY(clock_find(task, record.clock, &clock));
    int64_t remaining = TRY(sleep_until(clock, record.deadline));
    if (remaining == 0)
        return 0;
    if (!uaddr_is_null(record.remaining) && !task->caller.cut_short)
        TRY(write_timespec(record.remaining, remaining));
    task->restart = (struct restart){RESTART_SLEEP, .sleep = record};
    return -ERESTART_RESTARTBLOCK;
}

int64_t sys_clock_nanosleep(struct task *task, int id, uint32_t flags, uaddr request,
                            uaddr remaining)
{
    struct guest_clock clock;
    TRY(id == CLOCK_THREAD_CPUTIME_ID ? -EOPNOTSUPP : clock_find_for_timer(task, id, &clock));
    int64_t time = TRY(read_timespec(request));
    if (clock.source == CLOCK_OF_THREAD && clock.subject == task->tid)
        return -EINVAL;
    if (flags & TIMER_ABSTIME)
        return TRY(sleep_until(clock, time)) ? -ERESTARTNOHAND : 0;
    if (clock.source == CLOCK_OF_DATE) { /* a change of the date must not move the end */
        clock.source = CLOCK_OF_UPTIME;
        id = CLOCK_MONOTONIC;
    }
    int64_t deadline = time_after(TRY(clock_read(clock)), time);
    return sleep_resume(task, (struct sleep_restart){id, deadline, remaining});
}

int64_t sys_nanosleep(struct task *task, uaddr request, uaddr remaining)
{
    return sys_clock_nanosleep(task, CLOCK_MONOTONIC, 0, request, remaining);
}

int64_t sys_getrusage(struct task *task, int who, uaddr to)
{
    struct linux_rusage result;
    if (who == RUSAGE_SELF || who == RUSAGE_THREAD)
        result = usage_own_rusage(task, who == RUSAGE_SELF);
    else if (who == RUSAGE_CHILDREN)
        result = usage_to_rusage(task->process->usage.children);
    else
        return -EINVAL;
    return COPY_OUT(to, result);
}

int64_t sys_times(struct task *task, uaddr to)
{
    if (!uaddr_is_null(to)) {
        struct cpu_time own = usage_of_process(task->process).time;
        struct cpu_time children = task->process->usage.children.time;
        struct linux_tms ticks = {nanoseconds_to_ticks(own.user), nanoseconds_to_ticks(own.system),
                                  nanoseconds_to_ticks(children.user),
                                  nanoseconds_to_ticks(children.system)};
        TRY(COPY_OUT(to, ticks));
    }
    return nanoseconds_to_ticks(clock_monotonic());
}
