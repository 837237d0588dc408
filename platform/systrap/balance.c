/*
 * The host is slow to part two guests that share a processor while another is idle, since each
 * looks as if it had only just run. A thread moves when another post answers its notification.
 */
#include "platform/sched/time_page.h"
#include "platform/systrap/internal.h"

enum {
    SURVEYED_MAX = 16,
    SURVEY_TICKS = 60000,  /* between two surveys */
    WAKING_TICKS = 120000, /* a woken thread that has not run by then is queued behind another */
};

static uint64_t surveyed_at;

unsigned thread_place(const struct thread *thread)
{
    return MIN(*(volatile uint8_t *)&thread->mailbox->post, (uint8_t)POST_ANYWHERE);
}

unsigned long posts_without_guests(void)
{
    unsigned long posts = sched_posts();
    LIST_FOR_EACH (struct thread, thread, awake_threads(), awake) {
        unsigned post = thread_place(thread);
        if (post != POST_ANYWHERE)
            posts &= ~(1UL << post);
    }
    return posts;
}

/* The host may have moved a thread that computes, so each sighting justifies only one move. */
static bool keeps_another_waiting(const struct thread *thread, unsigned post, uint64_t now)
{
    struct thread *waiting = NULL;
    LIST_FOR_EACH (struct thread, other, awake_threads(), awake) {
        unsigned place = thread_place(other);
        if (other == thread || !other->commanded)
            continue;
        if (other->was_made_room_for ||
            (place == POST_ANYWHERE && now - other->sent_at < WAKING_TICKS))
            return false;
        if (place == post || place == POST_ANYWHERE)
            waiting = other;
    }
    if (waiting)
        waiting->was_made_room_for = true;
    return waiting;
}

static unsigned next_among(unsigned long posts, unsigned after)
{
    return posts ? (unsigned)__builtin_ctzl(posts >> after << after ?: posts) : POST_ANYWHERE;
}

unsigned thread_better_post(const struct thread *thread)
{
    size_t awake = awake_threads()->length;
    unsigned post = thread_place(thread);
    unsigned long polling = poller_post() == POST_ANYWHERE ? 0 : 1UL << poller_post();
    if (post == POST_ANYWHERE || awake > SURVEYED_MAX || sched_affordable_processors() < 2)
        return POST_ANYWHERE;
    if (post == poller_post())
        return next_among((posts_without_guests() ?: sched_posts()) & ~polling, post);
    if (awake < 2)
        return POST_ANYWHERE;
    uint64_t now = ticks_now();
    if (now - surveyed_at < SURVEY_TICKS)
        return POST_ANYWHERE;
    surveyed_at = now;
    unsigned long vacant = posts_without_guests() & ~polling;
    return vacant && keeps_another_waiting(thread, post, now) ? next_among(vacant, post)
                                                              : POST_ANYWHERE;
}
