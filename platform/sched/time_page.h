/*
 * The page from which the Sentry and the guest's vDSO both tell the time. It scales the processor's
 * time stamp counter, and holds only for a short while. Whoever finds it expired has the Sentry
 * renew it, so it follows the host's clock without any periodic work.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The vDSOs in checkpoints read it, so fields can only be added, at the end. */
struct time_page {
    _Atomic uint64_t sequence; /* odd while it changes */
    uint64_t base_ticks;
    uint64_t valid_ticks;
    uint64_t scale; /* nanoseconds per tick, times 2^32 */
    int64_t base_monotonic;
    int64_t realtime_offset;
};

/* Counters of two processors can be this far apart. */
enum { TICK_SKEW_MAX = 10000 };

static inline uint64_t ticks_now(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uint64_t ticks_now_ordered(void)
{
    __asm__ volatile("lfence" ::: "memory");
    return ticks_now();
}

/* False if the page has expired or is changing. */
static inline bool time_page_read(const volatile struct time_page *page, bool realtime,
                                  int64_t *time)
{
    uint64_t sequence = page->sequence;
    uint64_t elapsed = ticks_now_ordered() - page->base_ticks;
    if (elapsed > UINT64_MAX - TICK_SKEW_MAX)
        elapsed = 0;
    if (elapsed >= page->valid_ticks)
        return false;
    *time = page->base_monotonic + (int64_t)(elapsed * page->scale >> 32) +
            (realtime ? page->realtime_offset : 0);
    return sequence % 2 == 0 && page->sequence == sequence;
}

/* Moves the Sentry's page to memory that guests can read. */
void time_page_publish(struct time_page *page);

/* For short intervals; zero until the counter's rate is known. */
int64_t ticks_to_nanoseconds(uint64_t ticks);
