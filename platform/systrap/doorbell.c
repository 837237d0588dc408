/* Taking turns with stub threads: hearing their bells, and sending them commands. */
#include <errno.h>
#include <linux/futex.h>

#include "platform/base/syscall.h"
#include "platform/sched/lock.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/internal.h"

enum { NOBODYS_TICKET = BELL_TICKET_MASK };

static struct bells *bells;
static struct tree threads_by_tid;
static struct list awake;

void thread_wake_waiter(struct thread *thread)
{
    if (thread->waiter)
        fiber_wake(thread->waiter);
}

struct thread *thread_by_tid(uint32_t tid)
{
    return TREE_FIND(&threads_by_tid, tid, struct thread, by_tid);
}

bool thread_collect(struct thread *thread)
{
    if (!thread->commanded || thread->notifying || !mailbox_has_event(thread->mailbox))
        return false;
    atomic_store_explicit(&thread->mailbox->progress, PROGRESS_TAKEN, memory_order_relaxed);
    thread->commanded = thread->must_announce = thread->was_made_room_for = false;
    list_remove(&thread->expected);
    thread_wake_waiter(thread);
    poller_note_call(thread_place(thread));
    return true;
}

/* A thread rings either with an event, or before it makes granted calls. */
static void hear_thread(struct thread *thread, unsigned post)
{
    if (thread_collect(thread) || !thread->must_announce)
        return;
    thread->must_announce = false;
    notification_expect(thread, post);
}

static void hear_bell(unsigned post, uint32_t rung)
{
    if (rung & BELL_ARRIVAL)
        notification_expect_arrival(post);
    struct thread *thread = thread_by_tid(rung & BELL_TICKET_MASK);
    /* Anyone can ring with the ticket of a thread that is starting, whose turn means nothing. */
    if (thread && list_is_linked(&thread->awake))
        hear_thread(thread, post);
    if (rung && !(rung & BELL_SEVERAL))
        return;
    LIST_FOR_EACH (struct thread, other, &awake, awake)
        hear_thread(other, post);
}

void doorbell_summon(unsigned post)
{
    uint32_t silent = 0;
    atomic_compare_exchange_strong(&bells->posts[post].rung, &silent, NOBODYS_TICKET);
    HOST_SYSCALL(SYS_futex, &bells->posts[post].rung, FUTEX_WAKE, INT32_MAX);
}

/* It always releases the kernel lock, and a bell that never falls silent starves nothing. */
static void listen_at(unsigned post, int host_thread)
{
    _Atomic uint32_t *bell = &bells->posts[post].rung;
    bool woken = false;
    if (!notification_receive(post, host_thread) && !poller_poll(post)) {
        kernel_unlock();
        woken = HOST_SYSCALL(SYS_futex, bell, FUTEX_WAIT, 0, NULL) == 0;
        kernel_lock();
    }
    if (woken || atomic_load_explicit(bell, memory_order_relaxed))
        hear_bell(post, atomic_exchange(bell, 0));
}

void doorbell_start(struct bells *shared)
{
    bells = shared;
    poller_start(shared);
    sched_set_listener(listen_at);
}

void doorbell_register(struct thread *thread, int tid)
{
    /* A dead stub's thread ids are free for reuse before the stub has been reaped. */
    struct thread *stale = thread_by_tid((uint32_t)tid);
    if (stale)
        doorbell_forget(stale);
    tree_insert(&threads_by_tid, &thread->by_tid, (uint64_t)tid);
    thread->mailbox->ticket = (uint32_t)tid;
}

void doorbell_forget(struct thread *thread)
{
    if (tree_is_linked(&thread->by_tid))
        tree_remove(&threads_by_tid, &thread->by_tid);
    list_remove(&thread->awake);
    list_remove(&thread->expected);
    thread_wake_waiter(thread);
}

const struct list *awake_threads(void)
{
    return &awake;
}

/* A thread that is waiting on this worker's processor need not ring again for its grants. */
static void await_requests(struct thread *thread, unsigned post)
{
    unsigned here = sched_current_post();
    unsigned place = thread_place(thread);
    if (post == POST_ANYWHERE && (place == here || notification_is_awaited_at(place)))
        post = place;
    thread->must_announce = post == POST_ANYWHERE;
    thread->mailbox->awaited = !thread->must_announce;
    if (thread->must_announce)
        return;
    notification_expect(thread, post);
    if (post != here && !notification_is_awaited_at(post))
        doorbell_summon(post);
}

void thread_send(struct thread *thread, enum command command, bool with_grants, unsigned post)
{
    struct mailbox *mailbox = thread->mailbox;
    if (!list_is_linked(&thread->awake)) {
        list_append(&awake, &thread->awake);
        notification_stop_lingering();
    }
    mailbox->has_grants = with_grants;
    if (with_grants)
        await_requests(thread, post);
    thread_post_writes(thread);
    mailbox->message = command;
    mailbox->fpu_change = thread->fpu_change;
    thread->fpu_change = FPU_KEEP;
    thread->commanded = true;
    thread->sent_at = ticks_now();
    poller_note_command(thread->sent_at);
    atomic_store_explicit(&mailbox->progress, PROGRESS_UNSEEN, memory_order_relaxed);
    if (atomic_exchange(&mailbox->turn, TURN_STUB) == TURN_ASLEEP)
        HOST_SYSCALL(SYS_futex, &mailbox->turn, FUTEX_WAKE, 1);
}

int thread_wait(struct thread *thread)
{
    thread->waiter = fiber_current();
    while (thread->commanded && !thread->notifying && thread->stub->state != STUB_DEAD)
        fiber_park();
    thread->waiter = NULL;
    if (thread->stub->state == STUB_DEAD)
        return -ESRCH;
    return thread->commanded ? THREAD_REQUESTS : *(volatile uint8_t *)&thread->mailbox->message;
}

void thread_rest(struct context *context)
{
    struct thread *thread = thread_of(context);
    if (thread->commanded)
        return;
    list_remove(&thread->awake);
    atomic_store_explicit(&thread->mailbox->progress, PROGRESS_RESTING, memory_order_relaxed);
}
