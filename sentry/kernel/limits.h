/* Resource limits, which belong to a process and pass to its children. */
#pragma once

#include "abi/linux/resource.h"

/* Indexed by the RLIMIT_ constants. */
struct limits {
    struct linux_rlimit of[LINUX_RLIMIT_COUNT];
};

/* The most that RLIMIT_NOFILE can be: Linux's fs.nr_open. */
enum { OPEN_FILES_CEILING = 1048576 };

/* What a container's first process has unless its configuration says otherwise. */
struct limits limits_default(void);
