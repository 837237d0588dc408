/* Time as the guest passes it. */
#pragma once

#include <stdint.h>

struct linux_timespec {
    int64_t seconds;
    int64_t nanoseconds;
};

struct linux_timeval {
    int64_t seconds;
    int64_t microseconds;
};

struct linux_itimerspec {
    struct linux_timespec interval;
    struct linux_timespec value;
};

struct linux_itimerval {
    struct linux_timeval interval;
    struct linux_timeval value;
};

struct linux_timezone {
    int32_t minutes_west;
    int32_t daylight_saving;
};

struct linux_timex {
    uint32_t modes, padding1;
    int64_t offset, frequency, max_error, estimated_error;
    int32_t status, padding2;
    int64_t constant, precision, tolerance;
    struct linux_timeval time;
    int64_t tick;
    int64_t pulse_statistics[8];
    int32_t tai_offset, reserved[11];
};
_Static_assert(sizeof(struct linux_timex) == 208, "timex");

struct linux_sigevent {
    uint64_t value;
    int32_t signal;
    int32_t notify;
    int32_t tid;
    int32_t reserved[11];
};
_Static_assert(sizeof(struct linux_sigevent) == 64, "sigevent");
