/* The answers to the control requests that only look at a container's processes. */
#pragma once

#include "sentry/boot/sandbox.h"

/* CONTROL_PROCESSES and CONTROL_CENSUS. Neither blocks. */
int census_list_processes(struct kernel *kernel, struct text *result);
int census_count(struct kernel *kernel, struct text *result);
