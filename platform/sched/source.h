/* How a platform that hears of guest calls has workers wait for them. */
#pragma once

#include <stdbool.h>

/* Each is called with the kernel lock held, by one worker at a time, and releases it to wait. */
struct call_source {
    /* Sleeps until a guest thread rings, and deals with it. */
    void (*listen)(void);
    /* Spins until there is something to do. False once polling no longer pays. */
    bool (*poll)(void);
};

void sched_set_source(const struct call_source *source);

/* Has another worker call `poll` again and again, until it gives false. */
void sched_start_polling(void);
