/*
 * Grants: the only way that a stub changes its memory or makes a task. The call raises a
 * notification, and proceeds only if its thread, number and six arguments are what the Sentry has
 * just asked for. That authorises the call but never proves its result.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "abi/linux/errno.h"
#include "platform/base/syscall.h"
#include "platform/systrap/internal.h"

/* A signal can restart a clone that was let through, and the second request finds no grant. */
enum { CLONE_ATTEMPTS = 4 };

/* Less than any host has. */
#define ASSURED_BYTES (UINT64_C(64) << 20)

_Static_assert((int)MEMORY_CHANGES_MAX <= MAILBOX_CALLS_MAX, "one command takes every change");

/* Replaces a file in a stub's slot, where it would keep a deleted file's blocks in use. */
static struct host_file blank_file = {.references = REFCOUNT_ONE};

/* Whether the host refuses private memory only when it is asked for more than it has in all. */
static bool host_overcommits;

int grants_start(void)
{
    uint64_t huge = UINT64_C(1) << 44;
    int64_t probe = HOST_SYSCALL(SYS_mmap, NULL, huge, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    host_overcommits = probe >= 0 && HOST_SYSCALL(SYS_munmap, probe, huge) == 0;
    blank_file.fd = TRY(host_memory_file("blank", 0));
    return 0;
}

/* Answers the request that the thread is waiting in. Gives -EPERM if it is not the grant's. */
static int decide(struct thread *thread, const struct grant *grant)
{
    struct stub *stub = thread->stub;
    int error = grant && bytes_equal(BYTES_OF(thread->request), BYTES_OF(grant->call)) ? 0 : -EPERM;
    if (!error && grant->file && grant->file->id != stub->file_in_slot) {
        error = notification_put_file(thread, grant->file->fd);
        if (!error)
            stub->file_in_slot = grant->file->id;
    }
    notification_answer(thread, error, !error && grant->call.number != CHECK_IN_CALL);
    return error;
}

int grant_next_request(struct thread *thread, const struct grant *grant)
{
    notification_expect_next(thread);
    return TRY(thread_wait(thread)) == THREAD_REQUESTS ? decide(thread, grant) : -EPERM;
}

static int carry_out(struct thread *thread, enum command command, const struct grant *grants,
                     size_t count, size_t *used)
{
    static const struct grant only_to_move = {.call = {.number = CHECK_IN_CALL}};
    TRY(stub_await(thread->stub));
    bool runs_guest = command == COMMAND_RESUME || command == COMMAND_RETURN;
    unsigned post = runs_guest ? thread_better_post(thread) : POST_ANYWHERE;
    if (post != POST_ANYWHERE && !count) {
        grants = &only_to_move;
        count = 1;
    }
    for (size_t index = 0; index < count; index++)
        thread->mailbox->calls[index] = grants[index].call;
    if (count)
        thread->mailbox->call_count = count;
    thread_send(thread, command, count > 0, post);
    size_t next = 0;
    int event = 0;
    while ((event = thread_wait(thread)) == THREAD_REQUESTS) {
        if (decide(thread, next < count ? &grants[next] : NULL) == 0 && ++next < count)
            notification_expect_next(thread);
    }
    if (used)
        *used = next;
    if (event < 0 || (runs_guest ? event != EVENT_DONE : event == EVENT_DONE))
        return event;
    stub_kill(thread->stub); /* the guest has wrecked its stub */
    return -ESRCH;
}

void stub_drop_lagging(struct stub *stub)
{
    if (stub->lagging.thread && stub->lagging.grant.file)
        host_file_put(stub->lagging.grant.file);
    stub->lagging.thread = NULL;
}

/* The Sentry has recorded the change as made, so the stub is killed if it fails after all. */
static int carry_out_lagging(struct stub *stub, enum command command)
{
    struct thread *thread = MOVE(stub->lagging.thread);
    struct grant grant = stub->lagging.grant;
    OWNED(host_file) file = grant.file;
    int event = TRY(carry_out(thread, command, &grant, 1, NULL));
    if (command != COMMAND_CALLS || *(volatile uint64_t *)&thread->mailbox->call_count == 1)
        return event;
    stub_kill(stub);
    return -ESRCH;
}

int stub_catch_up(struct stub *stub)
{
    if (!stub->lagging.thread || stub->lagging.fiber != fiber_current())
        return 0;
    return carry_out_lagging(stub, COMMAND_CALLS);
}

int thread_command(struct thread *thread, enum command command, const struct grant *grants,
                   size_t count, size_t *used)
{
    if (thread->stub->lagging.thread == thread) {
        if (command == COMMAND_RESUME || command == COMMAND_RETURN)
            return carry_out_lagging(thread->stub, command);
        TRY(carry_out_lagging(thread->stub, COMMAND_CALLS));
    }
    return carry_out(thread, command, grants, count, used);
}

/* The result of the last host call, as the stub tells it. */
static int64_t reported_result(const struct thread *thread)
{
    int64_t result = *(volatile int64_t *)&thread->mailbox->result;
    return result <= -ERESTARTSYS ? -EIO : result;
}

int64_t thread_clone(struct thread *thread, uint64_t flags, uint64_t stack, uint64_t nonce)
{
    struct grant grant = {.call = {SYS_clone, {flags, stack}}};
    int64_t result = -EPERM;
    uint64_t sweeps = strays_sweep_count();
    for (int attempt = 0; attempt < CLONE_ATTEMPTS && result == -EPERM; attempt++) {
        size_t used = 0;
        thread->mailbox->operands[0] = nonce;
        strays_note_clone();
        result = thread_command(thread, COMMAND_CLONE, &grant, 1, &used);
        if (result >= 0)
            result = reported_result(thread);
        /* A parent can wait out a sweep, while an older stray takes its child's place. */
        if (used && flags == FORK_FLAGS && (result <= 0 || sweeps != strays_sweep_count()))
            strays_suspect();
    }
    return result > 0 || result == -ESRCH || result == -ENOMEM ? result : -EAGAIN;
}

static struct grant grant_for(const struct stub *stub, const struct memory_change *change)
{
    struct grant grant = {stub_call_for(stub->space.platform, change, STUB_FILE_SLOT), NULL};
    if (change->action == MEMORY_MAP)
        grant.file = change->file;
    if (change->action == MEMORY_UNMAP && change->file && change->file->id == stub->file_in_slot &&
        !change->file->may_linger)
        grant.file = &blank_file;
    return grant;
}

static bool cannot_fail(const struct memory_change *change)
{
    switch (change->action) {
    case MEMORY_UNMAP:
        return true;
    case MEMORY_PROTECT:
        return !(change->protection & (PROT_WRITE | PROT_EXEC));
    case MEMORY_MAP:
        return host_overcommits && urange_length(change->range) <= ASSURED_BYTES &&
               (change->flags & ~MAP_NORESERVE) == MAP_PRIVATE &&
               !((change->protection | PROT_READ) &
                 ~(change->file ? change->file->proven_protection : PROT_READ | PROT_WRITE));
    default:
        return false;
    }
}

/* Saves a round trip: a lone thread makes the change on its way back to the guest. */
static bool put_off(struct thread *thread, const struct memory_change *change)
{
    struct stub *stub = thread->stub;
    if (!change->may_lag || !cannot_fail(change) || !thread->can_return || stub->lagging.thread ||
        stub->state != STUB_READY || stub->threads.length - stub->parked.length > 1)
        return false;
    stub->lagging.thread = thread;
    stub->lagging.fiber = fiber_current();
    stub->lagging.grant = grant_for(stub, change);
    if (stub->lagging.grant.file)
        host_file_take(stub->lagging.grant.file);
    return true;
}

int thread_change_memory(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done)
{
    struct thread *thread = thread_of(context);
    struct grant grants[MEMORY_CHANGES_MAX];
    for (size_t index = 0; index < count; index++)
        grants[index] = grant_for(thread->stub, &changes[index]);
    if (count == 1 && put_off(thread, changes)) {
        *done = 1;
        return 0;
    }
    size_t used = 0;
    TRY(thread_command(thread, COMMAND_CALLS, grants, count, &used));
    *done = MIN(used, (size_t) * (volatile uint64_t *)&thread->mailbox->call_count);
    for (size_t index = 0; index < *done; index++) {
        const struct memory_change *change = &changes[index];
        if (change->action == MEMORY_MAP && change->file && !(change->flags & MAP_SHARED))
            change->file->proven_protection |= change->protection;
    }
    if (*done == count)
        return 0;
    int64_t result = reported_result(thread);
    return result < 0 ? (int)result : -EIO;
}
