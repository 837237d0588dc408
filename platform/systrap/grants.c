/*
 * Grants: the only way that a stub changes its memory or makes a task. The call raises a
 * notification, and proceeds only if its thread, number and six arguments are what the Sentry has
 * just asked for. That authorises the call but never proves its result.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "abi/linux/errno.h"
#include "platform/systrap/internal.h"

/* A signal can restart a clone that was let through, and the second request finds no grant. */
enum { CLONE_ATTEMPTS = 4 };

_Static_assert((int)MEMORY_CHANGES_MAX <= MAILBOX_CALLS_MAX, "one command takes every change");

/* Replaces a file in a stub's slot, where it would keep a deleted file's blocks in use. */
static struct host_file blank_file;

int grants_start(void)
{
    blank_file.fd = TRY(host_memory_file("blank", 0));
    return 0;
}

/* Answers the request that the thread is waiting in. Gives -EPERM if it is not the grant's. */
static int decide(struct thread *thread, const struct grant *grant)
{
    struct stub *stub = thread->stub;
    int error = grant && bytes_equal(BYTES_OF(thread->request), BYTES_OF(grant->call)) ? 0 : -EPERM;
    if (!error && grant->file && grant->file->id != stub->file_in_slot) {
        error = notification_put_file(thread, grant->file->fd, false);
        if (!error)
            stub->file_in_slot = grant->file->id;
    }
    notification_answer(thread, error, !error);
    return error;
}

int grant_next_request(struct thread *thread, const struct grant *grant)
{
    return TRY(thread_wait(thread)) == THREAD_REQUESTS ? decide(thread, grant) : -EPERM;
}

int thread_command(struct thread *thread, enum command command, const struct grant *grants,
                   size_t count, size_t *used)
{
    TRY(stub_await(thread->stub));
    for (size_t index = 0; index < count; index++)
        thread->mailbox->calls[index] = grants[index].call;
    if (count)
        thread->mailbox->call_count = count;
    thread_send(thread, command);
    size_t next = 0;
    int event = 0;
    while ((event = thread_wait(thread)) == THREAD_REQUESTS) {
        if (decide(thread, next < count ? &grants[next] : NULL) == 0)
            next++;
    }
    if (used)
        *used = next;
    bool ran_guest = command == COMMAND_RESUME || command == COMMAND_RETURN;
    if (event < 0 || (ran_guest ? event != EVENT_DONE : event == EVENT_DONE))
        return event;
    stub_kill(thread->stub); /* the guest has wrecked its stub */
    return -ESRCH;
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
    for (int attempt = 0; attempt < CLONE_ATTEMPTS && result == -EPERM; attempt++) {
        size_t used = 0;
        thread->mailbox->operands[0] = nonce;
        result = thread_command(thread, COMMAND_CLONE, &grant, 1, &used);
        if (result >= 0)
            result = reported_result(thread);
        if (used && result <= 0 && flags == FORK_FLAGS)
            strays_suspect();
    }
    return result > 0 || result == -ESRCH || result == -ENOMEM ? result : -EAGAIN;
}

static struct grant grant_for(const struct stub *stub, const struct memory_change *change)
{
    uint64_t start = change->range.start;
    uint64_t length = urange_length(change->range);
    uint64_t flags = (uint32_t)change->flags;
    uint64_t protection = (uint32_t)change->protection;
    const struct host_file *file = change->file;
    switch (change->action) {
    case MEMORY_MAP:
        flags |= MAP_FIXED | (file ? 0 : MAP_ANONYMOUS);
        return (struct grant){
            {SYS_mmap, {start, length, protection, flags, STUB_FILE_SLOT, change->offset}}, file};
    case MEMORY_UNMAP:
        return (struct grant){{SYS_munmap, {start, length}},
                              file && file->id == stub->file_in_slot ? &blank_file : NULL};
    case MEMORY_PROTECT:
        return (struct grant){{SYS_mprotect, {start, length, protection}}, NULL};
    case MEMORY_MOVE:
        CHECK(urange_contains(stub->space.platform->guest_range, change->target));
        if (change->target.start != start)
            flags |= MREMAP_MAYMOVE | MREMAP_FIXED;
        return (struct grant){{SYS_mremap,
                               {start, length, urange_length(change->target), flags,
                                flags ? change->target.start : 0}},
                              NULL};
    default:
        return (struct grant){{SYS_madvise, {start, length, flags}}, NULL};
    }
}

int thread_change_memory(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done)
{
    struct thread *thread = thread_of(context);
    struct grant grants[MEMORY_CHANGES_MAX];
    for (size_t index = 0; index < count; index++) {
        CHECK(urange_contains(context->space->platform->guest_range, changes[index].range));
        grants[index] = grant_for(thread->stub, &changes[index]);
    }
    size_t used = 0;
    TRY(thread_command(thread, COMMAND_CALLS, grants, count, &used));
    *done = MIN(used, (size_t) * (volatile uint64_t *)&thread->mailbox->call_count);
    if (*done == count)
        return 0;
    int64_t result = reported_result(thread);
    return result < 0 ? (int)result : -EIO;
}
