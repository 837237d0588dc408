/*
 * The seccomp notifications by which stubs ask for their grants. An answer wakes its thread on the
 * answering processor, so each is received at the post of the thread that is about to ask. No
 * worker waits for them otherwise: a periodic check finds those that nobody expected, and frees the
 * workers that wait for one that never came.
 */
#include <errno.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "platform/base/syscall.h"
#include "platform/sched/lock.h"
#include "platform/sched/time_page.h"
#include "platform/sched/watch.h"
#include "platform/systrap/internal.h"

/* From Linux 6.6; without it a grant is only slower. */
#define NOTIFY_SET_FLAGS SECCOMP_IOW(4, uint64_t)
#define NOTIFY_SYNC_WAKE_UP 1

#define CHECK_PERIOD (8 * MILLISECOND)
#define GIVE_UP_SIGNAL SIGURG

/* Between two grants, for a receiver to stay on for a third. */
enum { FREQUENT_TICKS = 300000 };

struct receiver {
    struct list_link link;
    unsigned post;
    int host_thread;
    bool overdue;
    bool interrupted;
};

static struct {
    int fd;
    int own_pid;
    struct list expected; /* threads that are about to ask */
    size_t arrivals;      /* how many more are, which have not checked in */
    bool has_unexpected;  /* one was seen waiting, and none has been received since */
    bool called[POSTS_MAX + 1];
    struct list handed_over; /* threads whose requests were received at another post */
    struct list receivers;
    struct receiver *lingering; /* waits although nothing is expected; or NULL */
    uint64_t heard_at;
    unsigned busy_post; /* which has just heard two requests in quick succession */
    bool active;        /* since the last check */
    struct timer check_timer;
    struct watch watch; /* in place of the timer while nothing happens */
} listener;

static void answer(uint64_t id, int error, bool proceed)
{
    struct seccomp_notif_resp response = {
        .id = id, .error = error, .flags = proceed ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
    /* Any other failure means that the thread has died, which the reaper will hear of. */
    while (HOST_SYSCALL(SYS_ioctl, listener.fd, SECCOMP_IOCTL_NOTIF_SEND, &response) == -EINTR)
        continue;
}

void notification_answer(struct thread *thread, int error, bool proceed)
{
    if (!thread->notifying)
        return;
    thread->notifying = false;
    list_remove(&thread->expected); /* its fiber may have woken before the hand-over */
    answer(thread->notification, error, proceed);
}

/* This never answers too: a freeze can interrupt the host between the two halves of that. */
int notification_put_file(struct thread *thread, int fd)
{
    struct seccomp_notif_addfd request = {
        .id = thread->notification,
        .flags = SECCOMP_ADDFD_FLAG_SETFD,
        .srcfd = (uint32_t)fd,
        .newfd = STUB_FILE_SLOT,
    };
    /* It returns once the thread has run. */
    int64_t result = HOST_CALL(
        HOST_BRIEF, HOST_SYSCALL(SYS_ioctl, listener.fd, SECCOMP_IOCTL_NOTIF_ADDFD, &request));
    return result < 0 ? (int)result : 0;
}

static bool one_is_waiting(void)
{
    struct pollfd readable = {listener.fd, POLLIN, 0};
    HOST_SYSCALL(SYS_ppoll, &readable, 1, &(struct timespec){0}, NULL, 0);
    return readable.revents & POLLIN;
}

static void check(struct timer *timer);

static void note_activity(void)
{
    listener.active = true;
    if (timer_is_running(&listener.check_timer))
        return;
    watch_stop(&listener.watch);
    timer_start(&listener.check_timer, clock_next_multiple(CHECK_PERIOD), check);
}

static void call_receiver(unsigned post)
{
    note_activity();
    listener.called[post] = true;
}

void notification_expect(struct thread *thread, unsigned post)
{
    if (thread->notifying || list_is_linked(&thread->expected))
        return;
    thread->post = post;
    list_append(&listener.expected, &thread->expected);
    call_receiver(post);
}

void notification_expect_next(struct thread *thread)
{
    unsigned post = sched_current_post();
    notification_expect(thread, post);
    if (post == POST_ANYWHERE) /* this worker need not be the one that listens there */
        doorbell_summon(post);
}

void notification_expect_arrival(unsigned post)
{
    listener.arrivals++;
    call_receiver(post);
}

static void receive_unexpected(void)
{
    if (!list_is_empty(&listener.receivers) || !one_is_waiting())
        return;
    listener.has_unexpected = true;
    call_receiver(POST_ANYWHERE);
    doorbell_summon(POST_ANYWHERE);
}

static void hear_while_idle(struct watch *watch, uint32_t events)
{
    (void)watch;
    (void)events;
    note_activity();
    receive_unexpected();
}

static void interrupt(struct receiver *receiver)
{
    receiver->interrupted = true;
    HOST_SYSCALL(SYS_tgkill, listener.own_pid, receiver->host_thread, GIVE_UP_SIGNAL);
}

bool notification_is_awaited_at(unsigned post)
{
    return listener.lingering && listener.lingering->post == post;
}

void notification_stop_lingering(void)
{
    listener.busy_post = POST_ANYWHERE;
    if (listener.lingering)
        interrupt(MOVE(listener.lingering));
}

/* While another post polls for it, a lone thread needs no bell but to announce its grants. */
static bool should_linger(unsigned post)
{
    return post == listener.busy_post && post != POST_ANYWHERE && poller_post() != POST_ANYWHERE &&
           post != poller_post() && awake_threads()->length == 1 &&
           list_is_empty(&listener.receivers);
}

static void give_up(struct receiver *receiver)
{
    listener.arrivals = 0;
    while (list_pop(&listener.expected))
        continue;
    interrupt(receiver);
}

/* With POST_ANYWHERE it takes them all. */
static bool take_over(unsigned post)
{
    size_t before = listener.handed_over.length;
    LIST_FOR_EACH (struct thread, thread, &listener.handed_over, expected) {
        if (thread->post == post || post == POST_ANYWHERE) {
            list_remove(&thread->expected);
            thread_wake_waiter(thread);
        }
    }
    return listener.handed_over.length < before;
}

/* Any receiver can get any notification. If the right one is waiting too, it answers. */
static bool hand_over(struct thread *thread, unsigned post)
{
    LIST_FOR_EACH (struct receiver, receiver, &listener.receivers, link) {
        if (receiver->post == thread->post && thread->post != post) {
            list_append(&listener.handed_over, &thread->expected);
            interrupt(receiver);
            return true;
        }
    }
    return false;
}

static void check(struct timer *timer)
{
    take_over(POST_ANYWHERE);
    LIST_FOR_EACH (struct receiver, receiver, &listener.receivers, link) {
        if (receiver->overdue && receiver == listener.lingering)
            notification_stop_lingering();
        else if (receiver->overdue)
            give_up(receiver);
        receiver->overdue = listener.active = true;
    }
    receive_unexpected();
    if (listener.active || watch_start(&listener.watch, listener.fd, POLLIN, hear_while_idle) < 0)
        timer_start(timer, clock_next_multiple(CHECK_PERIOD), check);
    listener.active = false;
}

/* False if it was refused or came unannounced: more of its kind may be waiting. */
static bool hear(const struct seccomp_notif *heard, unsigned post)
{
    struct thread *thread = thread_by_tid(heard->pid);
    bool was_expected = thread && list_is_linked(&thread->expected);
    bool is_surprise = thread && !was_expected && !thread->must_announce;
    listener.arrivals -= listener.arrivals && !thread;
    if (!thread && heard->data.nr == CHECK_IN_CALL &&
        (thread = stub_check_in((int)heard->pid, heard->data.args[0])))
        thread->post = heard->data.args[1] & BELL_POST_MASK;
    if (!thread || !thread->commanded) {
        answer(heard->id, -EPERM, false);
        return false;
    }
    list_remove(&thread->expected);
    thread->must_announce = false;
    thread->notifying = true;
    thread->notification = heard->id;
    thread->request.number = (uint64_t)heard->data.nr;
    span_copy(SPAN_OF(thread->request.arguments), BYTES_OF(heard->data.args));
    if (!hand_over(thread, post))
        thread_wake_waiter(thread);
    return !is_surprise;
}

/* A receiver too many keeps its post from hearing bells, and races the others for each request. */
static size_t receivers_needed(void)
{
    listener.arrivals = MIN(listener.arrivals, stubs_starting());
    return MAX(listener.expected.length + listener.arrivals, (size_t)listener.has_unexpected);
}

bool notification_receive(unsigned post, int host_thread)
{
    if (take_over(post))
        return true;
    if (listener.receivers.length >= receivers_needed())
        listener.called[post] = false;
    if (!listener.called[post] && !should_linger(post))
        return false;
    note_activity();
    struct receiver receiver = {.post = post, .host_thread = host_thread};
    struct seccomp_notif heard = {0};
    list_append(&listener.receivers, &receiver.link);
    if (!listener.called[post])
        listener.lingering = &receiver;
    kernel_unlock();
    int64_t result = HOST_SYSCALL(SYS_ioctl, listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &heard);
    kernel_lock();
    list_remove(&receiver.link);
    listener.has_unexpected = false;
    if (listener.lingering == &receiver)
        listener.lingering = NULL;
    uint64_t now = ticks_now();
    listener.busy_post =
        result == 0 && now - listener.heard_at < FREQUENT_TICKS ? post : POST_ANYWHERE;
    listener.heard_at = now;
    /* A signal that is still on its way is taken here, rather than in a call that it would fail. */
    if (receiver.interrupted)
        HOST_SYSCALL(SYS_tgkill, listener.own_pid, host_thread, 0);
    if (result == 0 && !hear(&heard, post))
        receive_unexpected();
    return true;
}

static void interrupt_receiver(int signal)
{
    (void)signal;
}

int notifications_start(int fd)
{
    listener.fd = fd;
    listener.own_pid = getpid();
    HOST_SYSCALL(SYS_ioctl, fd, NOTIFY_SET_FLAGS, NOTIFY_SYNC_WAKE_UP);
    note_activity();
    struct sigaction interrupting = {.sa_handler = interrupt_receiver};
    return sigaction(GIVE_UP_SIGNAL, &interrupting, NULL) < 0 ? -errno : 0;
}
