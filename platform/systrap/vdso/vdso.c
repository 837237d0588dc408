/* The guest's vDSO. What it cannot answer it asks by a syscall, which traps like any other. */
#include <time.h>

#include "abi/linux/time.h"
#include "platform/base/syscall.h"
#include "platform/sched/clock.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/layout.h"

int64_t __vdso_clock_gettime(int clock, struct linux_timespec *time);
int64_t __vdso_gettimeofday(struct linux_timeval *time, void *zone);
int64_t __vdso_time(int64_t *seconds);

static inline bool read_clock(int clock, int64_t *now)
{
    bool realtime = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
    bool monotonic = clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE ||
                     clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_BOOTTIME;
    return (realtime || monotonic) &&
           time_page_read((const struct time_page *)STUB_TIME_PAGE, realtime, now);
}

int64_t __vdso_clock_gettime(int clock, struct linux_timespec *time)
{
    int64_t now = 0;
    if (!read_clock(clock, &now))
        return HOST_SYSCALL(SYS_clock_gettime, clock, time);
    *time = (struct linux_timespec){now / SECOND, now % SECOND};
    return 0;
}

int64_t __vdso_gettimeofday(struct linux_timeval *time, void *zone)
{
    int64_t now = 0;
    if (zone || !time || !read_clock(CLOCK_REALTIME, &now))
        return HOST_SYSCALL(SYS_gettimeofday, time, zone);
    *time = (struct linux_timeval){now / SECOND, now % SECOND / MICROSECOND};
    return 0;
}

int64_t __vdso_time(int64_t *seconds)
{
    int64_t now = 0;
    if (!read_clock(CLOCK_REALTIME, &now))
        return HOST_SYSCALL(SYS_time, seconds);
    if (seconds)
        *seconds = now / SECOND;
    return now / SECOND;
}
