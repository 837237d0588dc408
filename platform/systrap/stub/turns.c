/*
 * How a stub thread waits for the Sentry. It spins for a worker that polls on another processor, or
 * rings for the worker of its own, which preempts it. It sleeps only for a call that takes a while,
 * since the host may wake it on another processor.
 */
#include <linux/futex.h>

#include "platform/base/syscall.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/stub/stub.h"

#define BELLS ((struct bells *)STUB_BELLS)

enum {
    QUICK_CALL_TICKS = 6000,
    UNSEEN_TICKS = 16000,     /* about what ringing costs */
    SLOW_CALL_TICKS = 400000, /* a Gofer round trip or two */
    LOST_SLICE_TICKS = 2000000,
    RING_AGAIN_NANOSECONDS = 10000000,
};

static bool is_commanded(struct mailbox *mailbox)
{
    return atomic_load_explicit(&mailbox->turn, memory_order_acquire) == TURN_STUB;
}

/* False if the post's worker was not asleep; it then looks at the bell before it sleeps. */
static bool ring(const struct mailbox *mailbox, uint32_t post)
{
    _Atomic uint32_t *rung = &BELLS->posts[post].rung;
    uint32_t silent = 0;
    if (!atomic_compare_exchange_strong(rung, &silent, mailbox->ticket))
        atomic_fetch_or(rung, BELL_SEVERAL);
    return HOST_SYSCALL(SYS_futex, rung, FUTEX_WAKE, INT32_MAX) > 0;
}

void stub_announce_calls(struct mailbox *mailbox)
{
    if (!mailbox->awaited && !ring(mailbox, post_here()))
        ring(mailbox, POST_ANYWHERE);
}

/* With `was_heard`, a worker has been woken for the event. */
static void sleep_until_commanded(struct mailbox *mailbox, bool was_heard)
{
    static const struct timespec patience = {.tv_nsec = RING_AGAIN_NANOSECONDS};
    for (uint32_t turn = 0; (turn = atomic_load(&mailbox->turn)) != TURN_STUB; was_heard = false) {
        if (!atomic_compare_exchange_strong(&mailbox->turn, &turn, TURN_ASLEEP))
            continue;
        bool unseen = mailbox->progress == PROGRESS_UNSEEN;
        if (unseen && !was_heard)
            ring(mailbox, POST_ANYWHERE);
        mailbox->post = POST_ANYWHERE;
        HOST_SYSCALL(SYS_futex, &mailbox->turn, FUTEX_WAIT, TURN_ASLEEP, unseen ? &patience : NULL);
        mailbox->post = (uint8_t)post_here();
    }
}

void stub_sleep_until_commanded(struct mailbox *mailbox)
{
    mailbox->post = (uint8_t)post_here();
    sleep_until_commanded(mailbox, false);
}

/* A yield gives up a whole time slice, which is dear once other programs want the processor. */
static bool give_way(void)
{
    uint64_t start = ticks_now();
    if (host_is_busy(BELLS, start))
        return false;
    HOST_SYSCALL(SYS_sched_yield);
    if (ticks_now() - start > LOST_SLICE_TICKS && !BELLS->crowded)
        BELLS->slice_lost_at = ticks_now();
    return true;
}

static bool spin_until(struct mailbox *mailbox, uint64_t start, uint64_t ticks)
{
    while (!is_commanded(mailbox) && ticks_now() - start < ticks)
        __builtin_ia32_pause();
    return is_commanded(mailbox);
}

static bool is_unseen(struct mailbox *mailbox)
{
    return !is_commanded(mailbox) && mailbox->progress == PROGRESS_UNSEEN && !is_commanded(mailbox);
}

/* The worker has the call, and is waiting for the host or running on another processor. */
static void wait_for_answer(struct mailbox *mailbox, uint64_t start, bool polled)
{
    while (!is_commanded(mailbox) && mailbox->progress == PROGRESS_TAKEN &&
           ticks_now() - start < SLOW_CALL_TICKS) {
        bool crowded = BELLS->crowded;
        if (polled && !crowded)
            __builtin_ia32_pause();
        else if ((crowded && !polled) || !give_way())
            return;
    }
}

void stub_post(struct mailbox *mailbox, enum event event)
{
    uint32_t post = post_here();
    mailbox->post = (uint8_t)post;
    mailbox->message = event;
    atomic_store_explicit(&mailbox->turn, TURN_POSTED, memory_order_release);
    uint32_t poller = atomic_load_explicit(&BELLS->polling_post, memory_order_relaxed);
    uint64_t start = ticks_now();
    bool polled = poller != POST_ANYWHERE && poller != post;
    if (polled && !spin_until(mailbox, start, QUICK_CALL_TICKS) && is_unseen(mailbox))
        spin_until(mailbox, start, UNSEEN_TICKS);
    bool was_heard = false;
    if (is_unseen(mailbox)) {
        polled = false;
        was_heard = ring(mailbox, post);
        if (is_unseen(mailbox) && (!BELLS->crowded || poller == post))
            give_way();
    }
    wait_for_answer(mailbox, start, polled);
    sleep_until_commanded(mailbox, was_heard);
}
