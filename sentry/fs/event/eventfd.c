#include "sentry/fs/event/eventfd.h"

#include <inttypes.h>
#include <sys/eventfd.h>

#include "sentry/kernel/kernel.h"

struct eventfd {
    uint64_t count; /* only eventfd_signal can make it UINT64_MAX */
    bool is_semaphore;
    struct wait_queue changed;
    struct list read_line;
};

static int64_t read_count(struct file *file, struct uio *to, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct eventfd *counter = file->data;
    if (to->remaining < sizeof(uint64_t))
        return -EINVAL;
    if (counter->count == 0 && flags & IO_NONBLOCK)
        return -EAGAIN;
    SCOPED_PLACE(place);
    while (counter->count == 0)
        TRY(wait_on(line_up(&place, &counter->read_line, &counter->changed), POLLIN, NEVER));
    uint64_t taken = counter->is_semaphore ? 1 : counter->count;
    counter->count -= taken;
    wait_queue_wake(&counter->changed, POLLOUT);
    return uio_put(to, BYTES_OF(taken)) == sizeof(taken) ? (int64_t)sizeof(taken) : -EFAULT;
}

static int64_t add_to_count(struct file *file, struct uio *from, int64_t *offset, uint32_t flags)
{
    (void)offset;
    struct eventfd *counter = file->data;
    uint64_t added = 0;
    if (from->remaining < sizeof(added))
        return -EINVAL;
    if (uio_get(from, SPAN_OF(added)) != sizeof(added))
        return -EFAULT;
    if (added == UINT64_MAX)
        return -EINVAL;
    while (added >= UINT64_MAX - counter->count)
        TRY(flags & IO_NONBLOCK ? -EAGAIN : wait_on(&counter->changed, POLLOUT, NEVER));
    counter->count += added;
    wait_queue_wake(&counter->changed, POLLIN);
    return sizeof(added);
}

static uint32_t eventfd_poll(struct file *file, uint32_t events)
{
    (void)events;
    uint64_t count = ((struct eventfd *)file->data)->count;
    return (count > 0 ? POLLIN : 0) | (count < UINT64_MAX - 1 ? POLLOUT : 0) |
           (count == UINT64_MAX ? POLLERR : 0);
}

static struct wait_queue *eventfd_queue(struct file *file)
{
    return &((struct eventfd *)file->data)->changed;
}

static void eventfd_describe(struct file *file, struct text *text)
{
    const struct eventfd *counter = file->data;
    text_printf(text, "eventfd-count: %16" PRIx64 "\neventfd-semaphore: %d\n", counter->count,
                counter->is_semaphore);
}

static void eventfd_release(struct file *file)
{
    heap_free(file->data);
}

static const struct file_ops eventfd_ops = {
    .kind = &eventfd_kind,
    .read = read_count,
    .write = add_to_count,
    .poll = eventfd_poll,
    .queue = eventfd_queue,
    .describe = eventfd_describe,
    .release = eventfd_release,
};

int eventfd_create(struct vfs *vfs, uint64_t count, uint32_t flags, struct file **file)
{
    AUTO_FREE struct eventfd *counter = NEW(struct eventfd);
    if (!counter)
        return -ENOMEM;
    counter->count = count;
    counter->is_semaphore = flags & EFD_SEMAPHORE;
    TRY(file_create_anonymous(vfs, "[eventfd]", &eventfd_ops, NULL, O_RDWR | (flags & O_NONBLOCK),
                              file));
    (*file)->data = MOVE(counter);
    return 0;
}

bool file_is_eventfd(const struct file *file)
{
    return file->ops == &eventfd_ops;
}

void eventfd_signal(struct file *file)
{
    struct eventfd *counter = file->data;
    counter->count += counter->count < UINT64_MAX;
    wait_queue_wake(&counter->changed, POLLIN);
}

static int describe_counter(struct image *image, uint32_t flags, struct file **file)
{
    if (image->loading)
        TRY(eventfd_create(image->kernel->vfs, 0, flags, file));
    struct eventfd *counter = (*file)->data;
    VISIT(image, counter->count);
    VISIT(image, counter->is_semaphore);
    return image->error;
}

const struct file_kind eventfd_kind = {"eventfd", describe_counter};
