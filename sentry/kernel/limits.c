#include "sentry/kernel/limits.h"

#include <stddef.h>
#include <sys/resource.h>

enum { MEBIBYTE = 1024 * 1024 };

struct limits limits_default(void)
{
    struct limits limits;
    for (size_t resource = 0; resource < LINUX_RLIMIT_COUNT; resource++)
        limits.of[resource] = (struct linux_rlimit){LINUX_RLIM_INFINITY, LINUX_RLIM_INFINITY};
    limits.of[RLIMIT_STACK].soft = 8 * MEBIBYTE;
    limits.of[RLIMIT_CORE].soft = 0;
    limits.of[RLIMIT_NOFILE] = (struct linux_rlimit){1024, OPEN_FILES_CEILING};
    limits.of[RLIMIT_MEMLOCK] = (struct linux_rlimit){8 * MEBIBYTE, 8 * MEBIBYTE};
    limits.of[RLIMIT_SIGPENDING] = (struct linux_rlimit){32768, 32768};
    limits.of[RLIMIT_MSGQUEUE] = (struct linux_rlimit){819200, 819200};
    limits.of[RLIMIT_NICE] = (struct linux_rlimit){0, 0};
    limits.of[RLIMIT_RTPRIO] = (struct linux_rlimit){0, 0};
    return limits;
}
