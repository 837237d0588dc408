/* poll and select, in all their forms. */
#include "sentry/fs/event/poll.h"

#include <sys/personality.h>
#include <sys/resource.h>

#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/timeout.h"

enum { FEW_ENTRIES = 64 };

/* Room for entries, which is on the heap only if they are many. */
struct entries {
    struct linux_pollfd *at;
    struct linux_pollfd few[FEW_ENTRIES];
};

static int entries_allocate(struct entries *entries, size_t count)
{
    entries->at = count > FEW_ENTRIES ? NEW_ARRAY(struct linux_pollfd, count) : entries->few;
    return entries->at ? 0 : -ENOMEM;
}

static void entries_free(struct entries *entries)
{
    if (entries->at != entries->few)
        heap_free(entries->at);
}

#define SCOPED_ENTRIES(name) __attribute__((cleanup(entries_free))) struct entries name = {0}

/* The guest's `events` go back unchanged, although errors and hang-ups are always asked for. */
static int64_t poll_until(struct task *task, uaddr address, uint32_t count, int64_t deadline)
{
    if (count > task->process->limits.of[RLIMIT_NOFILE].soft)
        return -EINVAL;
    SCOPED_ENTRIES(given);
    SCOPED_ENTRIES(asked);
    TRY(entries_allocate(&given, count));
    TRY(entries_allocate(&asked, count));
    struct span array = span_make(given.at, count * sizeof(*given.at));
    TRY(copy_in(array, address));
    for (size_t index = 0; index < count; index++) {
        asked.at[index] = given.at[index];
        asked.at[index].events |= POLLERR | POLLHUP;
    }
    int64_t result = poll_descriptors(task->fds, asked.at, count, deadline);
    for (size_t index = 0; index < count; index++)
        given.at[index].returned = asked.at[index].returned;
    TRY(copy_out(address, span_bytes(array)));
    return result;
}

int64_t poll_resume(struct task *task, struct poll_restart record)
{
    int64_t result = poll_until(task, record.descriptors, record.count, record.deadline);
    if (result != -ERESTARTNOHAND)
        return result;
    task->restart = (struct restart){.kind = RESTART_POLL, .poll = record};
    return -ERESTART_RESTARTBLOCK;
}

int64_t sys_poll(struct task *task, uaddr address, uint32_t count, int milliseconds)
{
    return poll_resume(
        task, (struct poll_restart){address, count, deadline_from_milliseconds(milliseconds)});
}

/* A restarted call reads what is left of its timeout, so without that it cannot restart. */
static int64_t store_time_left(struct task *task, int64_t result, int64_t deadline, uaddr to,
                               bool as_timeval)
{
    if (deadline == 0 || deadline == NEVER)
        return result;
    int64_t left = MAX(deadline - clock_monotonic(), 0);
    struct linux_timespec precise = nanoseconds_to_timespec(left);
    struct linux_timeval coarse = nanoseconds_to_timeval(left);
    bool stored = !(task->personality & STICKY_TIMEOUTS) &&
                  copy_out(to, as_timeval ? BYTES_OF(coarse) : BYTES_OF(precise)) == 0;
    return result == -ERESTARTNOHAND && !stored ? -EINTR : result;
}

int64_t sys_ppoll(struct task *task, uaddr address, uint32_t count, uaddr timeout, uaddr mask,
                  size_t mask_size)
{
    int64_t deadline = TRY(deadline_from_timespec(timeout));
    TRY(signal_begin_temporary_mask(task, mask, mask_size));
    int64_t result = signal_end_temporary_mask(task, poll_until(task, address, count, deadline));
    return store_time_left(task, result, deadline, timeout, false);
}

enum { SET_COUNT = 3, WORD_BITS = 64 };

/* What puts a descriptor in each of select's sets. */
static const uint16_t selected_by[SET_COUNT] = {
    POLLIN | POLLRDNORM | POLLRDBAND | POLLHUP | POLLERR,
    POLLOUT | POLLWRNORM | POLLWRBAND | POLLERR,
    POLLPRI,
};

/* The three sets, one after another. */
struct selection {
    size_t length; /* of each, in words */
    uint64_t *words;
};

static uint64_t *word_of(const struct selection *selection, size_t set, size_t fd)
{
    return &selection->words[set * selection->length + fd / WORD_BITS];
}

static struct span storage_of(const struct selection *selection, size_t set)
{
    return span_make(word_of(selection, set, 0), selection->length * sizeof(uint64_t));
}

/* The lowest descriptor from `fd` on that is in any set, or something at or past `end`. */
static size_t next_selected(const struct selection *selection, size_t fd, size_t end)
{
    for (; fd < end; fd += WORD_BITS - fd % WORD_BITS) {
        uint64_t any = 0;
        for (size_t set = 0; set < SET_COUNT; set++)
            any |= *word_of(selection, set, fd) >> fd % WORD_BITS;
        if (any)
            return fd + (size_t)__builtin_ctzll(any);
    }
    return fd;
}

/* Gives the number of entries. */
static int64_t selection_to_entries(const struct fdtable *table, const struct selection *selection,
                                    size_t end, struct entries *entries)
{
    size_t count = 0;
    for (size_t fd = 0; (fd = next_selected(selection, fd, end)) < end; fd++, count++) {
        if (!fdtable_peek(table, (int)fd))
            return -EBADF;
    }
    TRY(entries_allocate(entries, count));
    for (size_t fd = 0, index = 0; index < count; fd++, index++) {
        fd = next_selected(selection, fd, end);
        entries->at[index].fd = (int32_t)fd;
        for (size_t set = 0; set < SET_COUNT; set++) {
            if (*word_of(selection, set, fd) >> fd % WORD_BITS & 1)
                entries->at[index].events |= selected_by[set];
        }
    }
    return (int64_t)count;
}

/* Gives the number of bits set. A descriptor that was closed meanwhile counts as ready. */
static int64_t entries_to_selection(const struct entries *entries, size_t count,
                                    const struct selection *selection)
{
    int64_t total = 0;
    for (size_t set = 0; set < SET_COUNT; set++) {
        span_zero(storage_of(selection, set));
        for (size_t index = 0; index < count; index++) {
            struct linux_pollfd entry = entries->at[index];
            bool asked = (entry.events & selected_by[set]) == selected_by[set];
            if (!asked || !(entry.returned & (selected_by[set] | POLLNVAL)))
                continue;
            *word_of(selection, set, (size_t)entry.fd) |= UINT64_C(1) << entry.fd % WORD_BITS;
            total++;
        }
    }
    return total;
}

static int64_t select_until(struct task *task, int limit, const uaddr sets[SET_COUNT],
                            int64_t deadline)
{
    if (limit < 0)
        return -EINVAL;
    size_t end = MIN((size_t)limit, MAX(fdtable_capacity(task->fds), (size_t)WORD_BITS));
    struct selection selection = {.length = (end + WORD_BITS - 1) / WORD_BITS};
    AUTO_FREE uint64_t *words = selection.words = NEW_ARRAY(uint64_t, SET_COUNT * selection.length);
    if (!words)
        return -ENOMEM;
    for (size_t set = 0; set < SET_COUNT; set++) {
        if (!uaddr_is_null(sets[set]))
            TRY(copy_in(storage_of(&selection, set), sets[set]));
    }
    SCOPED_ENTRIES(entries);
    size_t count = (size_t)TRY(selection_to_entries(task->fds, &selection, end, &entries));
    TRY(poll_descriptors(task->fds, entries.at, count, deadline));
    int64_t total = entries_to_selection(&entries, count, &selection);
    for (size_t set = 0; set < SET_COUNT; set++) {
        if (!uaddr_is_null(sets[set]))
            TRY(copy_out(sets[set], span_bytes(storage_of(&selection, set))));
    }
    return total;
}

/* Unlike other calls, select carries whole seconds out of the microseconds. */
static int64_t deadline_from_timeval(uaddr address)
{
    if (uaddr_is_null(address))
        return NEVER;
    struct linux_timeval timeout;
    TRY(COPY_IN(timeout, address));
    const int64_t per_second = SECOND / MICROSECOND;
    if (__builtin_add_overflow(timeout.seconds, timeout.microseconds / per_second,
                               &timeout.seconds))
        return -EINVAL;
    timeout.microseconds %= per_second;
    return deadline_from_duration(TRY(timeval_to_nanoseconds(timeout)));
}

int64_t sys_select(struct task *task, int limit, uaddr reading, uaddr writing, uaddr exceptional,
                   uaddr timeout)
{
    int64_t deadline = TRY(deadline_from_timeval(timeout));
    int64_t result = select_until(task, limit, (uaddr[]){reading, writing, exceptional}, deadline);
    return store_time_left(task, result, deadline, timeout, true);
}

int64_t sys_pselect6(struct task *task, int limit, uaddr reading, uaddr writing, uaddr exceptional,
                     uaddr timeout, uaddr mask_argument)
{
    struct linux_mask_argument mask = {0};
    if (!uaddr_is_null(mask_argument))
        TRY(COPY_IN(mask, mask_argument));
    int64_t deadline = TRY(deadline_from_timespec(timeout));
    TRY(signal_begin_temporary_mask(task, mask.mask, mask.size));
    int64_t result = select_until(task, limit, (uaddr[]){reading, writing, exceptional}, deadline);
    return store_time_left(task, signal_end_temporary_mask(task, result), deadline, timeout, false);
}
