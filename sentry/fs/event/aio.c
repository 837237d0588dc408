#include "sentry/fs/event/aio.h"

#include <linux/aio_abi.h>

#include "platform/sched/timer.h"
#include "sentry/fs/bounce.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/event/eventfd.h"
#include "sentry/kernel/task.h"

/* Linux rounds a context's capacity up to this at least, and programs rely on it. */
enum { CAPACITY_MIN = 127 };

struct aio {
    const void *owner; /* NULL once destroyed */
    size_t capacity;
    size_t outstanding;    /* submitted and not yet collected */
    struct list pending;   /* polls */
    struct list completed; /* oldest first */
    struct wait_queue changed;
};

struct operation {
    struct aio *aio;
    struct list_link link;
    struct linux_io_event event;
    struct file *counter; /* an eventfd to signal, or NULL */
    struct file *polled;
    struct waiter waiter;
    struct timer soon;
};

/* May block. */
static void operation_free(struct operation *operation)
{
    list_remove(&operation->link);
    operation->aio->outstanding--;
    OWNED(file) counter = operation->counter;
    OWNED(file) polled = operation->polled;
    heap_free(operation);
}
DEFINE_OWNED(operation, operation_free);

static void complete(struct operation *operation, int64_t result)
{
    bool interrupted = result == -ERESTARTSYS || result == -ERESTARTNOHAND;
    operation->event.result = interrupted ? -EINTR : result;
    wait_queue_remove(&operation->waiter);
    timer_stop(&operation->soon);
    list_remove(&operation->link);
    list_append(&operation->aio->completed, &operation->link);
    wait_queue_wake(&operation->aio->changed, POLLIN);
    if (operation->counter)
        eventfd_signal(operation->counter);
}

static struct operation *operation_create(struct aio *aio)
{
    struct operation *operation = aio->outstanding < aio->capacity ? NEW(struct operation) : NULL;
    if (operation) {
        operation->aio = aio;
        aio->outstanding++;
    }
    return operation;
}

static int perform_transfer(struct operation *operation, struct file *file,
                            const struct linux_iocb *request)
{
    bool writes = request->command == IOCB_CMD_PWRITE || request->command == IOCB_CMD_PWRITEV;
    bool vectored = request->command == IOCB_CMD_PREADV || request->command == IOCB_CMD_PWRITEV;
    uint32_t flags = (uint32_t)TRY(io_flags_from_call(request->transfer_flags));
    if (!(writes ? file->writable : file->readable))
        return -EBADF;
    if (!(writes ? file->ops->write : file->ops->read) || request->offset < 0)
        return -EINVAL;
    SCOPED_UIO(io);
    TRY(vectored ? uio_vector(request->buffer, request->length, &io)
                 : uio_single(request->buffer, request->length, &io));
    int64_t position = request->offset;
    int64_t *offset = file->ops->seekable ? &position : NULL;
    uio_resume(&io, caller_progress()->partly);
    int64_t result = caller_end_part((writes ? file_write : file_read)(file, &io, offset, flags));
    if (caller_current()->cut_short)
        return -ERESTARTSYS;
    complete(operation, result);
    return 0;
}

static int perform_sync(struct operation *operation, struct file *file,
                        const struct linux_iocb *request)
{
    if (request->buffer.va || request->offset || request->length || request->transfer_flags ||
        !file->ops->sync)
        return -EINVAL;
    complete(operation, file_sync(file, request->command == IOCB_CMD_FDSYNC));
    return 0;
}

static uint32_t polled_events(const struct operation *operation)
{
    return file_poll(operation->polled, operation->waiter.events) & operation->waiter.events;
}

static void finish_poll(struct timer *timer)
{
    struct operation *operation = CONTAINER_OF(timer, struct operation, soon);
    uint32_t ready = polled_events(operation);
    if (ready)
        complete(operation, ready);
}

/* Completing signals an eventfd, which another poll may wait for; done here, that would recurse. */
static void note_event(struct waiter *waiter, uint32_t events)
{
    (void)events;
    timer_start(&CONTAINER_OF(waiter, struct operation, waiter)->soon, clock_monotonic(),
                finish_poll);
}

static int start_poll(struct operation *operation, struct file *file,
                      const struct linux_iocb *request)
{
    if (request->buffer.va > UINT16_MAX || request->offset || request->length ||
        request->transfer_flags)
        return -EINVAL;
    uint32_t events = operation->waiter.events = (uint32_t)request->buffer.va | POLLERR | POLLHUP;
    operation->polled = file_take(file);
    uint32_t ready = polled_events(operation);
    if (ready) {
        complete(operation, ready);
        return 0;
    }
    if (!file_queue(file))
        return -EINVAL;
    wait_queue_add(file_queue(file), &operation->waiter, events, note_event);
    list_append(&operation->aio->pending, &operation->link);
    return 0;
}

/* After a success the operation belongs to one of the context's lists. */
static int start(struct operation *operation, struct file *file, const struct linux_iocb *request)
{
    switch (request->command) {
    case IOCB_CMD_PREAD:
    case IOCB_CMD_PWRITE:
    case IOCB_CMD_PREADV:
    case IOCB_CMD_PWRITEV:
        return perform_transfer(operation, file, request);
    case IOCB_CMD_FSYNC:
    case IOCB_CMD_FDSYNC:
        return perform_sync(operation, file, request);
    case IOCB_CMD_POLL:
        return start_poll(operation, file, request);
    default:
        return -EINVAL;
    }
}

int aio_submit(struct file *context, const struct fdtable *table, uaddr address,
               const struct linux_iocb *request)
{
    struct aio *aio = context->data;
    if (request->reserved || request->length > INT64_MAX)
        return -EINVAL;
    OWNED(operation) operation = operation_create(aio);
    if (!operation)
        return -EAGAIN;
    operation->event = (struct linux_io_event){.data = request->data, .request = address};
    OWNED(file) file = fdtable_get(table, (int)request->fd);
    if (!file)
        return -EBADF;
    if (request->flags & IOCB_FLAG_RESFD) {
        operation->counter = fdtable_get(table, (int)request->event_fd);
        if (!operation->counter || !file_is_eventfd(operation->counter))
            return operation->counter ? -EINVAL : -EBADF;
    }
    TRY(start(operation, file, request));
    (void)MOVE(operation);
    return 0;
}

int aio_cancel_request(struct file *context, uaddr address)
{
    LIST_FOR_EACH (struct operation, operation, &((struct aio *)context->data)->pending, link) {
        if (operation->event.request.va == address.va) {
            complete(operation, 0);
            return -EINPROGRESS;
        }
    }
    return -EINVAL;
}

static int deliver_one(struct aio *aio, uaddr to)
{
    struct operation *operation = LIST_POP(&aio->completed, struct operation, link);
    int result = COPY_OUT(to, operation->event);
    if (result < 0)
        list_prepend(&aio->completed, &operation->link);
    else
        operation_free(operation);
    return result;
}

int64_t aio_collect(struct file *context, uaddr to, size_t least, size_t most, int64_t deadline)
{
    struct aio *aio = context->data;
    size_t total = 0;
    int result = 0;
    while (total < most && result == 0) {
        if (!list_is_empty(&aio->completed)) {
            result = deliver_one(aio, uaddr_add(to, total * sizeof(struct linux_io_event)));
            total += result == 0;
        } else if (total < least) {
            result = aio->owner ? wait_on(&aio->changed, POLLIN, deadline) : -EINVAL;
        } else {
            break;
        }
    }
    if (result == -ETIMEDOUT)
        return (int64_t)total;
    return moved_or_error(total, result == -ERESTARTSYS ? -EINTR : result);
}

void aio_destroy(struct file *context)
{
    struct aio *aio = context->data;
    aio->owner = NULL;
    while (!list_is_empty(&aio->pending))
        complete(LIST_FRONT(&aio->pending, struct operation, link), 0);
    while (!list_is_empty(&aio->completed))
        operation_free(LIST_FRONT(&aio->completed, struct operation, link));
    wait_queue_wake(&aio->changed, POLLIN);
}

static void aio_release(struct file *file)
{
    aio_destroy(file);
    heap_free(file->data);
}

static const struct file_ops aio_ops = {
    .kind = &aio_kind,
    .map = map_anonymously,
    .release = aio_release,
};

int aio_create(struct vfs *vfs, const void *owner, uint32_t capacity, struct file **context)
{
    AUTO_FREE struct aio *aio = NEW(struct aio);
    if (!aio)
        return -ENOMEM;
    aio->owner = owner;
    aio->capacity = MAX(2 * (size_t)capacity, (size_t)CAPACITY_MIN);
    TRY(file_create_anonymous(vfs, "[aio]", &aio_ops, NULL, O_RDWR, context));
    (*context)->data = MOVE(aio);
    return 0;
}

bool aio_is_context_of(const struct file *file, const void *owner)
{
    return file->ops == &aio_ops && ((const struct aio *)file->data)->owner == owner;
}

/* An operation as an image has it. One that is complete needs no files. */
struct record {
    struct linux_io_event event;
    uint32_t events;
    struct file *polled, *counter;
};

static int visit_record(struct image *image, struct record *record)
{
    VISIT_ABI(image, record->event);
    VISIT(image, record->events);
    file_visit(image, &record->polled);
    return file_visit(image, &record->counter);
}

/* A poll can complete while a write blocks, so the lists are copied first. */
static int save_operations(struct image *image, struct aio *aio)
{
    AUTO_FREE struct record *records = NEW_ARRAY(struct record, aio->outstanding);
    if (!records)
        return -ENOMEM;
    size_t count = 0;
    LIST_FOR_EACH (struct operation, done, &aio->completed, link)
        records[count++].event = done->event;
    LIST_FOR_EACH (struct operation, poll, &aio->pending, link)
        records[count++] =
            (struct record){poll->event, poll->waiter.events, poll->polled, poll->counter};
    image_count(image, count, aio->capacity);
    for (size_t index = 0; index < count; index++)
        visit_record(image, &records[index]);
    return image->error;
}

static int load_operation(struct image *image, struct aio *aio)
{
    OWNED(operation) operation = operation_create(aio);
    if (!operation)
        return -ENOMEM;
    struct record record = {0};
    visit_record(image, &record);
    operation->event = record.event;
    operation->waiter.events = record.events;
    operation->polled = record.polled;
    operation->counter = record.counter;
    TRY(image_require(image,
                      (!record.polled || record.polled->ops->poll) &&
                          (!record.counter || file_is_eventfd(record.counter)),
                      "asynchronous poll"));
    list_append(record.polled ? &aio->pending : &aio->completed, &MOVE(operation)->link);
    return 0;
}

static int resume_polls(struct image *image, void *object)
{
    struct aio *aio = object;
    if (!image->loading)
        return 0;
    LIST_FOR_EACH (struct operation, poll, &aio->pending, link) {
        struct wait_queue *queue = file_queue(poll->polled);
        if (queue)
            wait_queue_add(queue, &poll->waiter, poll->waiter.events, note_event);
        note_event(&poll->waiter, 0);
    }
    return 0;
}

/* The owner is named by a thread that has it. It may have gone, and left a child the mapping. */
static void visit_owner(struct image *image, struct aio *aio)
{
    const struct task *task = aio->owner ? kernel_next_task(image->kernel, 0) : NULL;
    while (task && task->mm != aio->owner)
        task = kernel_next_task(image->kernel, task->tid + 1);
    int tid = (int)image_unsigned(image, task ? (uint64_t)task->tid : 0, PID_LIMIT);
    task = kernel_find_task(image->kernel, tid);
    if (image->loading && task)
        aio->owner = task->mm;
}

static int visit_content(struct image *image, void *object)
{
    struct aio *aio = object;
    visit_owner(image, aio);
    if (!image->loading)
        TRY(save_operations(image, aio));
    for (size_t left = image->loading ? image_count(image, 0, aio->capacity) : 0; left > 0; left--)
        TRY(load_operation(image, aio));
    return image_defer_to_end(image, resume_polls, aio);
}

static int describe_context(struct image *image, uint32_t flags, struct file **file)
{
    (void)flags;
    if (image->loading)
        TRY(aio_create(image->kernel->vfs, NULL, 0, file));
    struct aio *aio = (*file)->data;
    VISIT_WITHIN(image, aio->capacity, CAPACITY_MIN, 2 * AIO_EVENTS_MAX);
    return image_defer(image, visit_content, aio);
}

const struct file_kind aio_kind = {"aio", describe_context};
