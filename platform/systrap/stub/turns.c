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
    RING_AGAIN_NANOSECONDS = 50000000,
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

void stub_sleep_until_commanded(struct mailbox *mailbox)
{
    static const struct timespec patience = {.tv_nsec = RING_AGAIN_NANOSECONDS};
    for (uint32_t turn = 0; (turn = atomic_load(&mailbox->turn)) != TURN_STUB;) {
        if (!atomic_compare_exchange_strong(&mailbox->turn, &turn, TURN_ASLEEP))
            continue;
        bool unseen = mailbox->progress == PROGRESS_UNSEEN;
        if (unseen)
            ring(mailbox, POST_ANYWHERE);
        mailbox->post = POST_ANYWHERE;
        HOST_SYSCALL(SYS_futex, &mailbox->turn, FUTEX_WAIT, TURN_ASLEEP, unseen ? &patience : NULL);
        mailbox->post = (uint8_t)post_here();
    }
}

static bool spin_until(struct mailbox *mailbox, uint64_t start, uint64_t ticks)
{
    while (!is_commanded(mailbox) && ticks_now() - start < ticks)
        __builtin_ia32_pause();
    return is_commanded(mailbox);
}

static void wait_for_poller(struct mailbox *mailbox, uint64_t start)
{
    if (spin_until(mailbox, start, QUICK_CALL_TICKS) || mailbox->progress != PROGRESS_UNSEEN)
        return;
    spin_until(mailbox, start, UNSEEN_TICKS);
}

/* The worker has the call, and is waiting for the host or running on another processor. */
static void wait_for_answer(struct mailbox *mailbox, uint64_t start, bool polled)
{
    while (!is_commanded(mailbox) && mailbox->progress == PROGRESS_TAKEN &&
           ticks_now() - start < SLOW_CALL_TICKS) {
        if (polled && !BELLS->crowded)
            __builtin_ia32_pause();
        else if (polled || !BELLS->crowded)
            HOST_SYSCALL(SYS_sched_yield);
        else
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
    if (polled)
        wait_for_poller(mailbox, start);
    if (!is_commanded(mailbox) && mailbox->progress == PROGRESS_UNSEEN) {
        polled = false;
        ring(mailbox, post);
        if (mailbox->progress == PROGRESS_UNSEEN && !is_commanded(mailbox))
            HOST_SYSCALL(SYS_sched_yield);
    }
    wait_for_answer(mailbox, start, polled);
    stub_sleep_until_commanded(mailbox);
}
