#include "runsc-shim/policy/limits.h"

#include "runsc-shim/policy/load.h"

enum { SECONDS_MAX = 1000000000, MILLISECONDS_IN_A_SECOND = 1000 };

#define BYTES_MAX (INT64_C(1) << 53)

static void lower(uint64_t *limit, uint64_t given)
{
    if (given && (!*limit || given < *limit))
        *limit = given;
}

static uint64_t read_milliseconds(struct json seconds)
{
    if (!seconds.item)
        return 0;
    double number = cJSON_IsNumber(seconds.item) ? seconds.item->valuedouble : 0;
    if (number * MILLISECONDS_IN_A_SECOND >= 1 && number <= SECONDS_MAX)
        return (uint64_t)(number * MILLISECONDS_IN_A_SECOND);
    json_fail(seconds, "must be a number of seconds from 0.001 to %d", SECONDS_MAX);
    return 0;
}

void run_limits_narrow(struct run_limits *limits, struct json object)
{
    json_check_keys(
        object, (const char *const[]){"timeout_seconds", "cpu_seconds", "disk_write_bytes", NULL});
    lower(&limits->timeout_milliseconds, read_milliseconds(json_member(object, "timeout_seconds")));
    lower(&limits->cpu_milliseconds, read_milliseconds(json_member(object, "cpu_seconds")));
    lower(&limits->disk_write_bytes,
          (uint64_t)json_signed(json_member(object, "disk_write_bytes"), 1, BYTES_MAX, 0));
}
