/*
 * One post's worker spins on the mailboxes of the threads that are awake, so that a call costs no
 * host call at all. Each call earns it the time that a ring would have taken, waiting spends that,
 * and it polls only while it is in credit.
 */
#include "platform/sched/lock.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/internal.h"

enum {
    WATCHED_MAX = 16,
    RING_TICKS = 28000,
    CREDIT_TO_START = 4 * RING_TICKS,
    CREDIT_TO_DISPLACE = 40 * RING_TICKS, /* to start while guests have wanted every processor */
    WANTED_LATELY_TICKS = 5000000,
    MOVE_TICKS = 2 * RING_TICKS,
    CREDIT_MAX = 2500000,
    SPARE_DISCOUNT = 3,       /* waiting on a processor that no guest wants costs only energy */
    PAUSE_TICKS_MIN = 300000, /* before polling starts again after it did harm */
    PAUSE_TICKS_MAX = 30000000,
    SILENCE_TICKS = 300000, /* after which it rests, whatever its credit */
    CALLS_TO_FORGIVE = 64,
    BYTES_PER_TICK = 2,
    MISSED_COMMANDS_MAX = 16,
};

static struct {
    struct bells *bells;
    unsigned post; /* POST_ANYWHERE while nobody is to poll */
    bool scanning;
    bool crowded;
    uint64_t credit;
    uint64_t busy_at;    /* the time of the last call or command */
    uint64_t settled_at; /* the credit allows for waiting up to then */
    uint64_t rung_at[POSTS_MAX];
    uint64_t all_wanted_at;
    uint64_t paused_until;
    uint64_t pause;
    unsigned calls_served;
    unsigned commands_missed;        /* during one scan */
    _Alignas(64) _Atomic bool stale; /* the scan should start again */
} poller;

void poller_start(struct bells *bells)
{
    poller.bells = bells;
    bells->polling_post = poller.post = POST_ANYWHERE;
}

unsigned poller_post(void)
{
    return poller.post;
}

bool poller_is_scanning(void)
{
    return poller.scanning;
}

static uint64_t discount(void)
{
    return awake_threads()->length < sched_affordable_processors() ? SPARE_DISCOUNT : 1;
}

static void settle(uint64_t now)
{
    poller.credit -= MIN(poller.credit, (now - poller.settled_at) / discount());
    poller.settled_at = now;
}

static void stop(void)
{
    poller.bells->polling_post = poller.post = POST_ANYWHERE;
    atomic_store(&poller.stale, true);
    notification_stop_lingering();
}

static void back_off(uint64_t now)
{
    if (poller.calls_served >= CALLS_TO_FORGIVE)
        poller.pause = 0;
    else
        poller.pause = MIN(2 * poller.pause + PAUSE_TICKS_MIN, (uint64_t)PAUSE_TICKS_MAX);
    poller.paused_until = now + poller.pause;
    poller.credit = 0;
    stop();
}

static unsigned quietest_post(void)
{
    unsigned quietest = POST_ANYWHERE;
    for (unsigned long posts = sched_posts(); posts; posts &= posts - 1) {
        unsigned post = (unsigned)__builtin_ctzl(posts);
        if (quietest == POST_ANYWHERE || poller.rung_at[post] < poller.rung_at[quietest])
            quietest = post;
    }
    return quietest;
}

static bool can_poll(void)
{
    return sched_affordable_processors() > 1 && awake_threads()->length <= WATCHED_MAX;
}

static uint64_t credit_to_start(uint64_t now)
{
    if (discount() == 1)
        poller.all_wanted_at = now;
    return now - poller.all_wanted_at < WANTED_LATELY_TICKS ? CREDIT_TO_DISPLACE : CREDIT_TO_START;
}

void poller_note_call(unsigned post)
{
    uint64_t now = ticks_now();
    settle(now);
    poller.busy_at = now;
    poller.credit = MIN(poller.credit + RING_TICKS, (uint64_t)CREDIT_MAX);
    if (post == POST_ANYWHERE)
        return;
    poller.rung_at[post] = now;
    if (post == poller.post) /* the thread is about to be moved away */
        poller.credit -= MIN(poller.credit, (uint64_t)MOVE_TICKS);
    if (post == poller.post && !poller.credit)
        back_off(now);
    if (poller.post != POST_ANYWHERE || poller.credit < credit_to_start(now) ||
        now < poller.paused_until || host_is_busy(poller.bells, now) || !can_poll() ||
        quietest_post() == post)
        return;
    poller.post = quietest_post();
    poller.calls_served = 0;
    doorbell_summon(poller.post);
}

static void announce_crowding(void)
{
    bool crowded =
        awake_threads()->length + (poller.post != POST_ANYWHERE) > sched_affordable_processors();
    if (crowded != poller.crowded)
        atomic_store_explicit(&poller.bells->crowded, crowded, memory_order_relaxed);
    poller.crowded = crowded;
}

/* Much data is best handled on the processor that has it in its cache. */
void poller_note_copy(size_t length)
{
    if (length > 2 * MAILBOX_PIECE_MAX)
        poller.credit -= MIN(poller.credit, length / BYTES_PER_TICK);
}

void poller_note_command(uint64_t now)
{
    poller.settled_at = poller.busy_at = now;
    announce_crowding();
    if (!poller.scanning)
        return;
    atomic_store(&poller.stale, true);
    /* Something else has its processor. */
    if (++poller.commands_missed == MISSED_COMMANDS_MAX && poller.post != POST_ANYWHERE)
        back_off(now);
}

/* Runs without the kernel lock. */
static void scan(struct mailbox *const *mailboxes, size_t count, const struct bell *bell,
                 uint64_t deadline)
{
    for (; ticks_now() < deadline; __builtin_ia32_pause()) {
        for (size_t index = 0; index < count; index++) {
            if (mailbox_has_event(mailboxes[index]))
                return;
        }
        if (atomic_load_explicit(&poller.stale, memory_order_relaxed) ||
            atomic_load_explicit(&bell->rung, memory_order_relaxed))
            return;
    }
}

static void scan_awake_threads(unsigned post)
{
    struct mailbox *mailboxes[WATCHED_MAX];
    size_t count = 0;
    LIST_FOR_EACH (struct thread, thread, awake_threads(), awake) {
        if (thread->commanded && !thread->notifying)
            mailboxes[count++] = thread->mailbox;
    }
    uint64_t deadline =
        MIN(poller.settled_at + (poller.credit + 1) * discount(), poller.busy_at + SILENCE_TICKS);
    poller.scanning = true;
    poller.commands_missed = 0;
    atomic_store_explicit(&poller.stale, false, memory_order_relaxed);
    kernel_unlock();
    scan(mailboxes, count, &poller.bells->posts[post], deadline);
    kernel_lock();
    poller.scanning = false;
    stubs_free_unused();
}

bool poller_poll(unsigned post)
{
    if (post != poller.post || post == POST_ANYWHERE)
        return false;
    /* Only one worker scans at a time, and another may not have noticed yet that it was stopped. */
    if (poller.credit == 0 || ticks_now() - poller.busy_at >= SILENCE_TICKS || !can_poll() ||
        poller.scanning) {
        stop();
        return false;
    }
    if (atomic_load_explicit(&poller.bells->polling_post, memory_order_relaxed) != post)
        poller.bells->polling_post = post;
    announce_crowding();
    scan_awake_threads(post);
    if (atomic_load_explicit(&poller.bells->posts[post].rung, memory_order_relaxed))
        return true;
    LIST_FOR_EACH (struct thread, thread, awake_threads(), awake)
        poller.calls_served += thread_collect(thread);
    settle(ticks_now());
    return true;
}
