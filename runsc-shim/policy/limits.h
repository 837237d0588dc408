/* What a policy's `limits` allow a sandbox over its whole life. */
#pragma once

#include "runsc-shim/json.h"

/* Zero is no limit. */
struct run_limits {
    uint64_t timeout_milliseconds;
    uint64_t cpu_milliseconds;
    uint64_t disk_write_bytes;
};

/* Lowers each limit to the object's, if it has a lower one. */
void run_limits_narrow(struct run_limits *limits, struct json object);

static inline bool run_limits_exist(const struct run_limits *limits)
{
    return limits->timeout_milliseconds || limits->cpu_milliseconds || limits->disk_write_bytes;
}
