/* What the sandbox says about itself. */
#pragma once

/* The Linux whose behaviour the Sentry follows. */
#define SYSTEM_NAME "Linux"
#define SYSTEM_RELEASE "6.12.0-runsc-c"
#define SYSTEM_VERSION "#1 SMP"
#define SYSTEM_MACHINE "x86_64"

enum { SYSTEM_NAME_BYTES = 65 };

/* Terminated. */
struct system_names {
    char host[SYSTEM_NAME_BYTES];
    char domain[SYSTEM_NAME_BYTES];
};
