/*
 * Taking turns with stub threads. A thread that no worker polls rings by a seccomp notification,
 * which hands its processor to the listening worker; the answer hands it back.
 */
#include <errno.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>

#include "platform/base/syscall.h"
#include "platform/sched/lock.h"
#include "platform/sched/source.h"
#include "platform/systrap/internal.h"

/* From Linux 6.6; without it a ring is only slower. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define NOTIFY_SYNC_WAKE_UP 1

static int listener_fd = -1;
static struct tree threads_by_tid;
static struct list awake;

static void answer(uint64_t id, int error, bool proceed)
{
    struct seccomp_notif_resp response = {
        .id = id, .error = error, .flags = proceed ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
    /* Any other failure means that the thread has died, which the reaper will hear of. */
    while (HOST_SYSCALL(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &response) == -EINTR)
        continue;
}

void notification_answer(struct thread *thread, int error, bool proceed)
{
    if (!thread->notifying)
        return;
    thread->notifying = false;
    answer(thread->notification, error, proceed);
}

int notification_put_file(struct thread *thread, int fd, bool answers)
{
    struct seccomp_notif_addfd request = {
        .id = thread->notification,
        .flags = SECCOMP_ADDFD_FLAG_SETFD | (answers ? SECCOMP_ADDFD_FLAG_SEND : 0),
        .srcfd = (uint32_t)fd,
        .newfd = STUB_FILE_SLOT,
    };
    thread->notifying = !answers;
    /* It returns once the thread has run. */
    int64_t result = HOST_CALL(
        HOST_BRIEF, HOST_SYSCALL(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
    return result < 0 ? (int)result : 0;
}

static void wake_waiter(struct thread *thread)
{
    if (thread->waiter)
        fiber_wake(thread->waiter);
}

void thread_collect(struct thread *thread)
{
    thread->commanded = false;
    wake_waiter(thread);
}

static void hear_ring(struct thread *thread)
{
    if (!thread->commanded) {
        thread_rest(&thread->context); /* its call is taking too long to spin for */
    } else if (atomic_load(&thread->mailbox->turn) == TURN_POSTED) {
        poller_note_ring(thread->mailbox->snubbed);
        thread_collect(thread);
    } else {
        notification_answer(thread, 0, false); /* the ring crossed with a command */
    }
}

static void listen_once(void)
{
    struct seccomp_notif heard = {0};
    kernel_unlock();
    int64_t result = HOST_SYSCALL(SYS_ioctl, listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &heard);
    kernel_lock();
    if (result < 0)
        return;
    struct thread *thread = TREE_FIND(&threads_by_tid, heard.pid, struct thread, by_tid);
    bool is_ring = heard.data.nr == DOORBELL_CALL;
    bool is_check_in = !thread && is_ring;
    if (is_check_in)
        thread = stub_check_in((int)heard.pid, heard.data.args[0]);
    if (!thread || (!is_ring && !thread->commanded)) {
        answer(heard.id, -EPERM, false);
        return;
    }
    thread->notifying = true;
    thread->notification = heard.id;
    thread->request.number = (uint64_t)heard.data.nr;
    span_copy(SPAN_OF(thread->request.arguments), BYTES_OF(heard.data.args));
    if (is_ring && !is_check_in)
        hear_ring(thread);
    else
        wake_waiter(thread);
}

void doorbell_start(int listener)
{
    static const struct call_source source = {listen_once, poller_poll};
    listener_fd = listener;
    HOST_SYSCALL(SYS_ioctl, listener, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    sched_set_source(&source);
}

void doorbell_register(struct thread *thread, int tid)
{
    /* A dead stub's thread ids are free for reuse before the stub has been reaped. */
    struct thread *stale = TREE_FIND(&threads_by_tid, (uint64_t)tid, struct thread, by_tid);
    if (stale)
        doorbell_forget(stale);
    tree_insert(&threads_by_tid, &thread->by_tid, (uint64_t)tid);
    strays_note_pid(tid);
}

void doorbell_forget(struct thread *thread)
{
    if (tree_is_linked(&thread->by_tid))
        tree_remove(&threads_by_tid, &thread->by_tid);
    list_remove(&thread->awake);
    wake_waiter(thread);
}

const struct list *awake_threads(void)
{
    return &awake;
}

void thread_send(struct thread *thread, enum command command)
{
    struct mailbox *mailbox = thread->mailbox;
    bool resting = !list_is_linked(&thread->awake);
    if (resting)
        list_append(&awake, &thread->awake);
    thread_post_writes(thread);
    mailbox->message = command;
    mailbox->fpu_change = thread->fpu_change;
    thread->fpu_change = FPU_KEEP;
    thread->commanded = true;
    poller_watch(thread);
    if (!resting)
        atomic_store_explicit(&mailbox->turn, TURN_STUB, memory_order_release);
    else if (atomic_exchange(&mailbox->turn, TURN_STUB) == TURN_ASLEEP)
        HOST_SYSCALL(SYS_futex, &mailbox->turn, FUTEX_WAKE, 1);
    notification_answer(thread, 0, false);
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

/* Each unanswered notification slows all others, so a long wait is spent on a futex. */
void thread_rest(struct context *context)
{
    struct thread *thread = thread_of(context);
    if (thread->commanded)
        return;
    if (list_is_linked(&thread->awake)) {
        list_remove(&thread->awake);
        atomic_store(&thread->mailbox->turn, TURN_REST);
    }
    notification_answer(thread, 0, false);
}
