/* The sandbox's clocks, in nanoseconds. They agree with what the guest's vDSO reads. */
#pragma once

#include <stdint.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* A deadline that never comes. */
#define NEVER INT64_MAX

/* Counts from about when the sandbox started; also serves as CLOCK_BOOTTIME. */
int64_t clock_monotonic(void);
int64_t clock_realtime(void);

/* The monotonic time `duration` from now, saturating at NEVER. */
int64_t clock_deadline_after(int64_t duration);

/* Only for timers_skip_to. Moves the monotonic clock on by `duration`. */
void clock_skip(int64_t duration);
