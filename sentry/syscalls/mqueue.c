#include "sentry/syscalls/mqueue.h"

#include "sentry/fs/mqueue/mqueue.h"
#include "sentry/kernel/task_image.h"
#include "sentry/net/netlink.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

struct notification {
    struct mqueue_listener listener;
    struct process *process;
    uint64_t value;
    struct file *socket; /* for SIGEV_THREAD: where the C library's helper thread reads */
    uint8_t cookie[LINUX_MQUEUE_COOKIE_BYTES];
};

int64_t sys_mq_open(struct task *task, uaddr name_from, uint32_t flags, uint32_t mode,
                    uaddr attributes_from)
{
    struct linux_mqueue_attributes attributes;
    char name[LINUX_NAME_MAX + 1];
    bool has_attributes = !uaddr_is_null(attributes_from);
    if (has_attributes)
        TRY(COPY_IN(attributes, attributes_from));
    TRY(copy_string_in(SPAN_OF(name), name_from));
    int fd = TRY(fdtable_reserve(task->fds));
    OWNED(file) file = NULL;
    int result = mqueue_open(task->kernel, name, flags, mode & ~task->fs->umask,
                             has_attributes ? &attributes : NULL, &file);
    if (result < 0) {
        fdtable_cancel(task->fds, fd);
        return result;
    }
    fdtable_fill(task->fds, fd, file, true);
    return fd;
}

int64_t sys_mq_unlink(struct task *task, uaddr name_from)
{
    char name[LINUX_NAME_MAX + 1];
    TRY(copy_string_in(SPAN_OF(name), name_from));
    return mqueue_unlink(task->kernel, name);
}

int64_t sys_mq_timedsend(struct task *task, int fd, uaddr from, size_t length, uint32_t priority,
                         uaddr timeout)
{
    int64_t deadline = TRY(deadline_copy_in(timeout, CLOCK_OF_DATE));
    if (priority >= LINUX_MQUEUE_PRIORITIES)
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file || !mqueue_of(file) || !file->writable)
        return -EBADF;
    if (length > mqueue_of(file)->message_bytes)
        return -EMSGSIZE;
    AUTO_FREE struct mqueue_message *message = heap_allocate(1, sizeof(*message) + length);
    if (!message)
        return -ENOMEM;
    message->priority = priority;
    message->length = length;
    TRY(copy_in(span_make(message->text, length), from));
    return mqueue_send(file, &message, deadline);
}

int64_t sys_mq_timedreceive(struct task *task, int fd, uaddr to, size_t room, uaddr priority_to,
                            uaddr timeout)
{
    int64_t deadline = TRY(deadline_copy_in(timeout, CLOCK_OF_DATE));
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file || !mqueue_of(file) || !file->readable)
        return -EBADF;
    if (room < mqueue_of(file)->message_bytes)
        return -EMSGSIZE;
    AUTO_FREE struct mqueue_message *message = NULL;
    TRY(mqueue_receive(file, deadline, &message));
    if (!uaddr_is_null(priority_to))
        TRY(COPY_OUT(priority_to, message->priority));
    TRY(copy_out(to, bytes_up_to(bytes_make(message->text, message->length), room)));
    return (int64_t)message->length;
}

static void free_notification(struct notification *notification)
{
    if (notification->process)
        process_put(notification->process);
    if (notification->socket)
        file_put(notification->socket);
    heap_free(notification);
}
DEFINE_OWNED(notification, free_notification);

static void end_notification(struct mqueue_listener *listener, bool arrived)
{
    OWNED(notification) notification = CONTAINER_OF(listener, struct notification, listener);
    if (notification->socket) {
        notification->cookie[LINUX_MQUEUE_COOKIE_BYTES - 1] =
            arrived ? LINUX_MQUEUE_COOKIE_WOKEN : LINUX_MQUEUE_COOKIE_REMOVED;
        netlink_deliver(socket_of(notification->socket), BYTES_OF(notification->cookie));
    } else if (arrived && listener->signal && notification->process->live_threads > 0) {
        struct linux_siginfo info = siginfo_from_task(task_current(), listener->signal, SI_MESGQ);
        info.sender.value = notification->value;
        signal_process(notification->process, &info);
    }
}

static int read_event(struct task *task, uaddr from, struct notification *notification)
{
    struct linux_sigevent event;
    TRY(COPY_IN(event, from));
    notification->listener.method = event.notify;
    notification->value = event.value;
    switch (event.notify) {
    case SIGEV_NONE:
        return 0;
    case SIGEV_SIGNAL:
        notification->listener.signal = event.signal;
        return event.signal == 0 || signal_is_valid(event.signal) ? 0 : -EINVAL;
    case SIGEV_THREAD:
        TRY(COPY_IN(notification->cookie, uaddr_make(event.value)));
        notification->socket = fdtable_get(task->fds, event.signal);
        if (!notification->socket)
            return -EBADF;
        if (!socket_of(notification->socket))
            return -ENOTSOCK;
        return socket_of(notification->socket)->family == AF_NETLINK ? 0 : -EINVAL;
    default:
        return -EINVAL;
    }
}

/* Another process may keep the file open after the listener's has gone. */
static void dismiss_if_stale(struct mqueue *queue)
{
    if (queue->listener &&
        CONTAINER_OF(queue->listener, struct notification, listener)->process->live_threads == 0)
        mqueue_dismiss_listener(queue, false);
}

int64_t sys_mq_notify(struct task *task, int fd, uaddr event_from)
{
    OWNED(notification) notification = NEW(struct notification);
    if (!notification)
        return -ENOMEM;
    notification->process = process_take(task->process);
    if (!uaddr_is_null(event_from))
        TRY(read_event(task, event_from, notification));
    OWNED(file) file = fdtable_get(task->fds, fd);
    struct mqueue *queue = file ? mqueue_of(file) : NULL;
    if (!queue)
        return -EBADF;
    dismiss_if_stale(queue);
    if (uaddr_is_null(event_from)) {
        if (queue->listener && queue->listener->pid == task->process->pid)
            mqueue_dismiss_listener(queue, false);
        return 0;
    }
    if (queue->listener)
        return -EBUSY;
    queue->listener = &MOVE(notification)->listener;
    queue->listener->file = file;
    queue->listener->pid = task->process->pid;
    queue->listener->end = end_notification;
    return 0;
}

int64_t sys_mq_getsetattr(struct task *task, int fd, uaddr from, uaddr old_to)
{
    struct linux_mqueue_attributes given = {0};
    if (!uaddr_is_null(from))
        TRY(COPY_IN(given, from));
    if (given.flags & ~(int64_t)O_NONBLOCK)
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    const struct mqueue *queue = file ? mqueue_of(file) : NULL;
    if (!queue)
        return -EBADF;
    struct linux_mqueue_attributes old = {file->flags & O_NONBLOCK, (int64_t)queue->capacity,
                                          (int64_t)queue->message_bytes,
                                          .count = (int64_t)queue->messages.length};
    if (!uaddr_is_null(from))
        file->flags = (file->flags & ~(uint32_t)O_NONBLOCK) | (uint32_t)given.flags;
    return uaddr_is_null(old_to) ? 0 : COPY_OUT(old_to, old);
}

static int visit_notification(struct image *image, struct mqueue *queue,
                              struct notification *notification)
{
    struct mqueue_listener *listener = &notification->listener;
    OWNED(file) file = listener->file ? file_take(listener->file) : NULL;
    VISIT_WITHIN(image, listener->method, SIGEV_SIGNAL, SIGEV_THREAD);
    VISIT(image, listener->signal);
    VISIT(image, notification->value);
    VISIT_ABI(image, notification->cookie);
    process_visit(image, &notification->process);
    file_visit(image, &file);
    file_visit(image, &notification->socket);
    const struct socket *socket = notification->socket ? socket_of(notification->socket) : NULL;
    TRY(image_require(image,
                      notification->process && file && mqueue_of(file) == queue &&
                          (listener->signal == 0 || signal_is_valid(listener->signal)) &&
                          (!notification->socket || (socket && socket->family == AF_NETLINK)),
                      "queue's notification"));
    listener->file = file;
    listener->pid = notification->process->pid;
    listener->end = end_notification;
    return 0;
}

static int visit_listener(struct image *image, void *object)
{
    struct mqueue *queue = object;
    bool listens = queue->listener;
    if (!VISIT(image, listens))
        return image->error;
    if (!image->loading)
        return visit_notification(image, queue,
                                  CONTAINER_OF(queue->listener, struct notification, listener));
    TRY(image_require(image, !queue->listener, "queue's notification"));
    OWNED(notification) notification = NEW(struct notification);
    TRY(notification ? visit_notification(image, queue, notification) : -ENOMEM);
    queue->listener = &MOVE(notification)->listener;
    return 0;
}

int mqueues_visit(struct image *image)
{
    return mqueue_visit_all(image, visit_listener);
}
