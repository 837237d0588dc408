/*
 * A worker that spins on the mailboxes of the threads that are awake, so that a call costs no host
 * call at all. It runs only while calls are frequent and it has a processor to itself.
 */
#include "platform/sched/lock.h"
#include "platform/sched/source.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/internal.h"

enum {
    WATCHED_MAX = 16,
    RINGS_TO_START = 2, /* in a row, each within FREQUENT_TICKS of the last */
    FREQUENT_TICKS = 150000,
    IDLE_TICKS = 300000,      /* without a call, after which polling stops */
    PAUSE_TICKS_MIN = 300000, /* before polling starts again after it did harm */
    PAUSE_TICKS_MAX = 30000000,
    CALLS_TO_FORGIVE = 64,
};

static struct {
    bool on_duty;
    bool wanted;
    uint32_t processor; /* its tag while a worker polls, else zero */
    bool scanning;
    unsigned frequent_rings;
    uint64_t last_ring;
    uint64_t paused_until;
    uint64_t pause;
    unsigned calls_served;
    _Alignas(64) _Atomic bool stale; /* the scan should start again */
} poller;

static bool has_spare_processor(void)
{
    size_t awake = awake_threads()->length;
    return awake > 0 && awake < sched_processor_count() && awake <= WATCHED_MAX;
}

static void announce(uint32_t processor)
{
    poller.processor = processor;
    LIST_FOR_EACH (struct thread, thread, awake_threads(), awake)
        atomic_store_explicit(&thread->mailbox->poller, processor, memory_order_relaxed);
}

/* A watched thread rang: the poller was not running, or is on the thread's own processor. */
static void back_off(uint64_t now)
{
    if (poller.calls_served >= CALLS_TO_FORGIVE)
        poller.pause = 0;
    else
        poller.pause = MIN(2 * poller.pause + PAUSE_TICKS_MIN, (uint64_t)PAUSE_TICKS_MAX);
    poller.paused_until = now + poller.pause;
    poller.frequent_rings = 0;
    announce(0);
    poller.wanted = false;
    atomic_store(&poller.stale, true);
}

void poller_note_ring(bool snubbed)
{
    uint64_t now = ticks_now();
    if (snubbed && poller.processor && poller.scanning) {
        back_off(now);
        return;
    }
    bool frequent = now - poller.last_ring < FREQUENT_TICKS && has_spare_processor();
    poller.last_ring = now;
    poller.frequent_rings = frequent ? poller.frequent_rings + 1 : 0;
    if (poller.frequent_rings < RINGS_TO_START || poller.on_duty || now < poller.paused_until)
        return;
    poller.wanted = poller.on_duty = true;
    poller.calls_served = 0;
    sched_start_polling();
}

void poller_watch(struct thread *thread)
{
    atomic_store_explicit(&thread->mailbox->poller, poller.processor, memory_order_relaxed);
    if (poller.scanning)
        atomic_store(&poller.stale, true);
}

bool poller_is_scanning(void)
{
    return poller.scanning;
}

static bool has_posted(const struct mailbox *mailbox)
{
    return atomic_load_explicit(&mailbox->turn, memory_order_acquire) == TURN_POSTED;
}

/* Runs without the kernel lock. False if nothing happened for too long. */
static bool scan(struct mailbox *const *mailboxes, size_t count)
{
    for (uint64_t start = ticks_now(); ticks_now() - start < IDLE_TICKS; __builtin_ia32_pause()) {
        for (size_t index = 0; index < count; index++) {
            if (has_posted(mailboxes[index]))
                return true;
        }
        if (atomic_load_explicit(&poller.stale, memory_order_relaxed))
            return true;
    }
    return false;
}

static bool scan_awake_threads(void)
{
    struct mailbox *mailboxes[WATCHED_MAX];
    size_t count = 0;
    LIST_FOR_EACH (struct thread, thread, awake_threads(), awake) {
        if (thread->commanded)
            mailboxes[count++] = thread->mailbox;
    }
    poller.scanning = true;
    atomic_store_explicit(&poller.stale, false, memory_order_relaxed);
    kernel_unlock();
    uint32_t processor = processor_tag();
    bool lively = scan(mailboxes, count);
    kernel_lock();
    poller.scanning = false;
    if (poller.wanted && processor != poller.processor)
        announce(processor);
    stubs_free_unused();
    return lively;
}

bool poller_poll(void)
{
    if (poller.wanted && !poller.processor)
        announce(processor_tag());
    if (!poller.wanted || !has_spare_processor() || !scan_awake_threads()) {
        announce(0);
        poller.wanted = poller.on_duty = false;
        poller.frequent_rings = 0;
        return false;
    }
    LIST_FOR_EACH (struct thread, thread, awake_threads(), awake) {
        if (thread->commanded && !thread->notifying && has_posted(thread->mailbox)) {
            poller.calls_served++;
            thread_collect(thread);
        }
    }
    return true;
}
