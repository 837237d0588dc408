/*
 * Changes to a stub's memory. A file to be mapped gets there by one socket that all stubs share,
 * so they take turns, and it never holds more than one file.
 */
#include <errno.h>
#include <sys/socket.h>

#include "platform/ptrace/internal.h"
#include "platform/sched/timer.h"

/* A stub that is frozen or stuck loses its turn after this, and later starts again. */
#define TURN_MAX (500 * MILLISECOND)

struct turn {
    struct list_link link;
    struct fiber *fiber;
};

static int receiving_end;
static struct list turns; /* the first is under way */
static struct timer turn_timer;

int ptrace_prepare(void)
{
    int ends[2] = {-1, -1};
    TRY((int)HOST_SYSCALL(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
    receiving_end = ends[1];
    return ends[0] == PTRACE_FILES_FD ? 0 : -EBUSY;
}

int files_receiving_end(void)
{
    return receiving_end;
}

/* It drops a file that was not taken. */
static void end_turn(struct timer *timer)
{
    timer_stop(timer);
    HOST_SYSCALL(SYS_recvmsg, receiving_end, &(struct msghdr){0}, MSG_DONTWAIT);
    list_pop(&turns);
    struct turn *next = LIST_FRONT(&turns, struct turn, link);
    if (next)
        fiber_wake(next->fiber);
}

static int64_t send_file(int fd)
{
    union {
        struct cmsghdr header;
        uint8_t bytes[CMSG_SPACE(sizeof(fd))];
    } control = {.bytes = {0}};
    control.header = (struct cmsghdr){CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS};
    span_copy(span_after(SPAN_OF(control), CMSG_LEN(0)), BYTES_OF(fd));
    struct msghdr message = {.msg_control = &control, .msg_controllen = sizeof(control)};
    return HOST_SYSCALL(SYS_sendmsg, PTRACE_FILES_FD, &message, 0) < 0 ? -ENOMEM : 0;
}

/* After -EAGAIN the slot may hold another stub's file, which must not be used. */
static int64_t hand_over(struct traced_thread *thread, int fd)
{
    struct turn turn = {.fiber = fiber_current()};
    list_append(&turns, &turn.link);
    while (turns.first != &turn.link)
        fiber_park();
    timer_start(&turn_timer, clock_deadline_after(TURN_MAX), end_turn);
    int64_t result = send_file(fd);
    if (result == 0)
        result = traced_call(
            thread,
            (struct host_call){SYS_recvmsg, {PTRACE_FILES_FD, TRACEE_MESSAGE, MSG_DONTWAIT}});
    if (!list_is_linked(&turn.link))
        return -EAGAIN;
    end_turn(&turn_timer);
    return result;
}

static int empty_slot(struct traced_thread *thread)
{
    thread->tracee->file_in_slot = 0;
    int64_t result = traced_call(thread, (struct host_call){SYS_close, {TRACEE_FILE_SLOT}});
    return result == -ESRCH ? -ESRCH : 0;
}

static int fill_slot(struct traced_thread *thread, const struct host_file *file)
{
    int64_t result = 0;
    do {
        TRY(empty_slot(thread));
        result = hand_over(thread, file->fd);
    } while (result == -EAGAIN);
    if (result < 0)
        return (int)result;
    thread->tracee->file_in_slot = file->id;
    return 0;
}

static int change_one(struct traced_thread *thread, const struct memory_change *change)
{
    bool in_slot = change->file && change->file->id == thread->tracee->file_in_slot;
    if (change->action == MEMORY_MAP && change->file && !in_slot)
        TRY(fill_slot(thread, change->file));
    if (change->action == MEMORY_UNMAP && in_slot)
        TRY(empty_slot(thread)); /* or it would keep a deleted file's blocks in use */
    const struct platform *platform = thread->context.space->platform;
    int64_t result = traced_call(thread, stub_call_for(platform, change, TRACEE_FILE_SLOT));
    return result < 0 ? (int)result : 0;
}

int traced_change_memory(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done)
{
    for (; *done < count; ++*done)
        TRY(change_one(traced_thread_of(context), &changes[*done]));
    return 0;
}
