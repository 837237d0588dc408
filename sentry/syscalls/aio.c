/* The calls of native asynchronous I/O. */
#include "sentry/fs/event/aio.h"

#include <sys/mman.h>

#include "abi/linux/poll.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/timeout.h"

/* A reference, or NULL for -EINVAL. */
static struct file *find_context(struct task *task, uaddr id)
{
    struct mapping_view view;
    bool found = mm_next_mapping(task->mm, id.va, &view) && view.range.start == id.va &&
                 view.file && aio_is_context_of(view.file, task->mm);
    return found ? file_take(view.file) : NULL;
}

int64_t sys_io_setup(struct task *task, uint32_t capacity, uaddr id_address)
{
    uaddr id;
    TRY(COPY_IN(id, id_address));
    if (!uaddr_is_null(id) || capacity == 0 || capacity > INT32_MAX)
        return -EINVAL;
    if (capacity > AIO_EVENTS_MAX)
        return -EAGAIN;
    OWNED(file) context = NULL;
    TRY(aio_create(task->kernel->vfs, task->mm, capacity, &context));
    struct map_request request = {
        .length = PAGE_BYTES, .protection = PROT_READ, .flags = MAP_PRIVATE, .file = context};
    id = uaddr_make((uint64_t)TRY(mm_map(task->mm, task->caller.context, &request)));
    int result = COPY_OUT(id_address, id);
    if (result < 0)
        TRY(sys_io_destroy(task, id));
    return result;
}

int64_t sys_io_destroy(struct task *task, uaddr id)
{
    OWNED(file) context = find_context(task, id);
    if (!context)
        return -EINVAL;
    aio_destroy(context);
    return mm_unmap(task->mm, task->caller.context, id, PAGE_BYTES);
}

static int submit_one(struct task *task, struct file *context, uaddr pointer)
{
    uaddr address;
    struct linux_iocb request;
    TRY(COPY_IN(address, pointer));
    TRY(COPY_IN(request, address));
    return aio_submit(context, task->fds, address, &request);
}

int64_t sys_io_submit(struct task *task, uaddr id, int64_t count, uaddr pointers)
{
    OWNED(file) context = find_context(task, id);
    if (!context || count < 0)
        return -EINVAL;
    count = MIN(count, AIO_EVENTS_MAX);
    int64_t first = MIN((int64_t)task->caller.progress.moved, count);
    for (int64_t index = first; index < count; index++) {
        int result =
            submit_one(task, context, uaddr_add(pointers, (uint64_t)index * sizeof(uaddr)));
        if (result < 0)
            return index > first ? caller_end_transfer(index - first) : result;
    }
    return count - first;
}

int64_t sys_io_cancel(struct task *task, uaddr id, uaddr request, uaddr unused_result)
{
    (void)unused_result;
    uint32_t key = 0;
    TRY(COPY_IN(key, uaddr_add(request, offsetof(struct linux_iocb, key))));
    OWNED(file) context = find_context(task, id);
    return context ? aio_cancel_request(context, request) : -EINVAL;
}

int64_t sys_io_getevents(struct task *task, uaddr id, int64_t least, int64_t most, uaddr to,
                         uaddr timeout)
{
    int64_t deadline = TRY(deadline_from_timespec(timeout));
    OWNED(file) context = find_context(task, id);
    if (!context || least < 0 || least > most)
        return -EINVAL;
    size_t had = MIN(task->caller.progress.moved, (size_t)least);
    return caller_end_transfer(aio_collect(context,
                                           uaddr_add(to, had * sizeof(struct linux_io_event)),
                                           (size_t)least - had, (size_t)most - had, deadline));
}

int64_t sys_io_pgetevents(struct task *task, uaddr id, int64_t least, int64_t most, uaddr to,
                          uaddr timeout, uaddr mask_argument)
{
    struct linux_mask_argument mask = {0};
    if (!uaddr_is_null(mask_argument))
        TRY(COPY_IN(mask, mask_argument));
    TRY(signal_begin_temporary_mask(task, mask.mask, mask.size));
    int64_t result = sys_io_getevents(task, id, least, most, to, timeout);
    return signal_end_temporary_mask(task, result == -EINTR ? -ERESTARTNOHAND : result);
}
