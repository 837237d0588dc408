/* The kernel lock, for the scheduler and the platform. Other code releases it by HOST_CALL. */
#pragma once

#include <stdbool.h>

void kernel_lock(void);
void kernel_unlock(void);

/* Lets a thread that sleeps on the lock have it. */
void kernel_lock_share(void);
