/* Conversions between the guest's time structures and nanoseconds. */
#pragma once

#include "abi/linux/errno.h"
#include "abi/linux/time.h"
#include "platform/sched/clock.h"

/* Gives -EINVAL for a negative or unnormalised value, and saturates at NEVER. */
static inline int64_t timespec_to_nanoseconds(struct linux_timespec time)
{
    if (time.seconds < 0 || time.nanoseconds < 0 || time.nanoseconds >= SECOND)
        return -EINVAL;
    return time.seconds >= NEVER / SECOND ? NEVER : time.seconds * SECOND + time.nanoseconds;
}

static inline int64_t timeval_to_nanoseconds(struct linux_timeval time)
{
    if (time.microseconds < 0 || time.microseconds >= SECOND / MICROSECOND)
        return -EINVAL;
    return timespec_to_nanoseconds(
        (struct linux_timespec){time.seconds, time.microseconds * MICROSECOND});
}

static inline struct linux_timespec nanoseconds_to_timespec(int64_t nanoseconds)
{
    return (struct linux_timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

static inline struct linux_timeval nanoseconds_to_timeval(int64_t nanoseconds)
{
    return (struct linux_timeval){nanoseconds / SECOND, nanoseconds % SECOND / MICROSECOND};
}
