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
