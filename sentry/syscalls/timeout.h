/*
 * The relative timeouts of the calls that wait for readiness, as monotonic deadlines. A timeout of
 * zero gives the deadline zero, so that only looking does not read the clock.
 */
#pragma once

#include "sentry/core/duration.h"
#include "sentry/core/usercopy.h"

static inline int64_t deadline_from_duration(int64_t duration)
{
    return duration ? caller_deadline_after(duration) : 0;
}

/* A negative one never comes. */
static inline int64_t deadline_from_milliseconds(int milliseconds)
{
    return milliseconds < 0 ? NEVER : deadline_from_duration(milliseconds * MILLISECOND);
}

/* Nor does a null one. Gives a negative errno for a bad one. May block. */
static inline int64_t deadline_from_timespec(uaddr address)
{
    if (uaddr_is_null(address))
        return NEVER;
    struct linux_timespec timeout;
    TRY(COPY_IN(timeout, address));
    return deadline_from_duration(TRY(timespec_to_nanoseconds(timeout)));
}
