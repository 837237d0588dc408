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
    uint64_t free;  /* less what the Sentry has charged to it, and the guests' anonymous memory */
};

/* May block. */
struct system_memory system_memory(struct kernel *kernel);
