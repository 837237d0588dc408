#include "sentry/fs/event/aio.h"

#include <linux/aio_abi.h>

#include "platform/sched/timer.h"
#include "sentry/fs/bounce.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/event/eventfd.h"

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
    complete(operation, (writes ? file_write : file_read)(file, &io, offset, flags));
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
    OWNED(operation) operation = aio->outstanding < aio->capacity ? NEW(struct operation) : NULL;
    if (!operation)
        return -EAGAIN;
    aio->outstanding++;
    operation->aio = aio;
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

static const struct file_ops aio_ops = {.map = map_anonymously, .release = aio_release};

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
