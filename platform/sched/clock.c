#include "platform/sched/clock.h"

#include <cpuid.h>
#include <time.h>

#include "platform/base/macros.h"
#include "platform/base/random.h"
#include "platform/sched/time_page.h"

/* The rate is measured over at least the first and at most about twice the second. */
#define BASELINE_MIN (50 * MICROSECOND)
#define BASELINE_RENEWAL (4 * SECOND)
#define VALIDITY_MAX (100 * MILLISECOND)
/* Some programs take a monotonic time near zero for "never". */
#define FIRST_READING SECOND
#define REALTIME_STEP_MIN (20 * MICROSECOND)

enum { CPUID_POWER = 0x80000007, INVARIANT_COUNTER = 1 << 8, SAMPLE_ATTEMPTS = 3 };

struct sample {
    uint64_t ticks;
    int64_t monotonic;
    int64_t realtime;
};

static struct time_page private_page;

static struct {
    struct time_page *page;
    bool started;
    bool counter_is_steady;
    int64_t host_origin;
    struct sample older, newer;
} clocks = {.page = &private_page};

static int64_t host_time(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The quickest of a few attempts, as one may have been preempted. */
static struct sample take_sample(void)
{
    struct sample best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int attempt = 0; attempt < SAMPLE_ATTEMPTS; attempt++) {
        uint64_t before = ticks_now_ordered();
        struct sample sample = {before, host_time(CLOCK_MONOTONIC), host_time(CLOCK_REALTIME)};
        uint64_t taken = ticks_now_ordered() - before;
        if (taken <= shortest) {
            shortest = taken;
            best = sample;
        }
    }
    return best;
}

static void start(struct sample now)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    clocks.counter_is_steady =
        __get_cpuid(CPUID_POWER, &eax, &ebx, &ecx, &edx) && (edx & INVARIANT_COUNTER);
    clocks.host_origin = now.monotonic - FIRST_READING;
    clocks.older = clocks.newer = now;
    clocks.started = true;
}

/* Sets the scale, and gives how many ticks it can be trusted for. */
static uint64_t measure_rate(struct sample now, struct time_page *page)
{
    if (now.ticks < clocks.newer.ticks)
        clocks.older = clocks.newer = now;
    if (now.monotonic - clocks.newer.monotonic > BASELINE_RENEWAL) {
        clocks.older = clocks.newer;
        clocks.newer = now;
    }
    int64_t baseline = now.monotonic - clocks.older.monotonic;
    if (baseline < BASELINE_MIN || now.ticks == clocks.older.ticks)
        return 0;
    double nanoseconds_per_tick = (double)baseline / (double)(now.ticks - clocks.older.ticks);
    page->scale = (uint64_t)(nanoseconds_per_tick * 0x1p32);
    if (!clocks.counter_is_steady)
        return 0;
    return (uint64_t)((double)MIN(baseline, VALIDITY_MAX) / nanoseconds_per_tick);
}

static int64_t renew(bool realtime)
{
    struct sample now = take_sample();
    if (!clocks.started)
        start(now);
    struct time_page *page = clocks.page;
    int64_t latest_reading = page->base_monotonic + ticks_to_nanoseconds(page->valid_ticks);
    int64_t offset = now.realtime - (now.monotonic - clocks.host_origin);

    atomic_fetch_add(&page->sequence, 1);
    page->base_ticks = now.ticks;
    page->base_monotonic = MAX(now.monotonic - clocks.host_origin, latest_reading);
    page->valid_ticks = measure_rate(now, page);
    /* The offset changes only when the host's clock is set; anything less is sampling noise. */
    if (MAX(offset - page->realtime_offset, page->realtime_offset - offset) > REALTIME_STEP_MIN)
        page->realtime_offset = offset;
    atomic_fetch_add(&page->sequence, 1);
    return page->base_monotonic + (realtime ? page->realtime_offset : 0);
}

static int64_t read_clock(bool realtime)
{
    int64_t time = 0;
    return time_page_read(clocks.page, realtime, &time) ? time : renew(realtime);
}

int64_t clock_monotonic(void)
{
    return read_clock(false);
}

int64_t clock_realtime(void)
{
    return read_clock(true);
}

int64_t clock_deadline_after(int64_t duration)
{
    int64_t deadline = 0;
    return __builtin_add_overflow(clock_monotonic(), duration, &deadline) ? NEVER : deadline;
}

/* A restored thread may be in the middle of reading another page, and must find it changed. */
void clock_skip(int64_t duration)
{
    clocks.host_origin -= duration;
    atomic_fetch_add(&clocks.page->sequence, random_u64() << 1);
    renew(false);
}

void time_page_publish(struct time_page *page)
{
    *page = *clocks.page;
    clocks.page = page;
}

int64_t ticks_to_nanoseconds(uint64_t ticks)
{
    return (int64_t)((unsigned __int128)ticks * clocks.page->scale >> 32);
}
