/* What the sandbox says about itself. */
#pragma once

#include "abi/linux/system.h"

struct kernel;

/* The Linux whose behaviour the Sentry follows. */
#define SYSTEM_NAME "Linux"
#define SYSTEM_RELEASE "6.12.0-runsc-c"
#define SYSTEM_VERSION "#1 SMP"
#define SYSTEM_MACHINE "x86_64"

enum { SYSTEM_NAME_BYTES = LINUX_UTS_BYTES };

/* Terminated. */
struct system_names {
    char host[SYSTEM_NAME_BYTES];
    char domain[SYSTEM_NAME_BYTES];
};

/* In bytes. */
struct system_memory {
    uint64_t total; /* the limit of the running fiber's budget */
    uint64_t free;  /* an estimate, as resident sizes are */
};

struct system_memory system_memory(struct kernel *kernel);

enum { LOAD_AVERAGE_COUNT = 3, LOAD_ONE = 1 << 16 };

/*
 * How many threads were in guest code, over 1, 5 and 15 minutes. Nothing samples this in the
 * background: a reading spreads the running time since the last one evenly. Zeroed is idle.
 */
struct system_load {
    uint64_t averages[LOAD_AVERAGE_COUNT]; /* in units of 1 / LOAD_ONE */
    int64_t updated;                       /* monotonic */
    uint64_t running_counted;
    uint64_t running_ended; /* of threads that have exited, or left their context by exec */
};

void system_load(struct kernel *kernel, uint64_t averages[LOAD_AVERAGE_COUNT]);
