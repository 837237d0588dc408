/* System V message queues. */
#include "sentry/kernel/messages.h"

#include <sys/msg.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

enum { REPORTED_SEGMENT_SIZE = 16, REPORTED_POOL = 512000, REPORTED_HEADERS = 16384 };

int64_t sys_msgget(struct task *task, int key, uint32_t flags)
{
    return message_queue_get(task->kernel->ipc, key, flags);
}

int64_t sys_msgsnd(struct task *task, int id, uaddr from, size_t length, uint32_t flags)
{
    if (id < 0 || length > ipc_limit(task->kernel->ipc, LIMIT_MESSAGE_BYTES))
        return -EINVAL;
    AUTO_FREE struct typed_message *message = typed_message_create(length);
    if (!message)
        return -ENOMEM;
    TRY(copy_in(typed_message_span(message), from));
    return message->type < 1 ? -EINVAL : message_queue_send(task, id, &message, flags);
}

int64_t sys_msgrcv(struct task *task, int id, uaddr to, size_t room, int64_t type, uint32_t flags)
{
    if (room > INT64_MAX || ((flags & MSG_COPY) && ((flags & MSG_EXCEPT) || !(flags & IPC_NOWAIT))))
        return -EINVAL;
    AUTO_FREE struct typed_message *message = NULL;
    TRY(message_queue_receive(task, id, type, room, flags, &message));
    message->length = MIN(message->length, room);
    TRY(copy_out(to, span_bytes(typed_message_span(message))));
    return (int64_t)message->length;
}

static int write_info(struct ipc_registry *registry, bool in_use, uaddr to)
{
    const struct ipc *ipc = CONTAINER_OF(registry, struct ipc, messages);
    uint64_t messages = 0;
    uint64_t bytes = 0;
    TREE_FOR_EACH (struct message_queue, queue, &registry->by_index, object.index_link) {
        messages += queue->messages.length;
        bytes += queue->bytes;
    }
    struct linux_message_info info = {
        .pool = in_use ? (int32_t)registry->by_index.length : REPORTED_POOL,
        .map = in_use ? (int32_t)MIN(messages, (uint64_t)INT32_MAX) : REPORTED_HEADERS,
        .message_bytes_max = (int32_t)ipc_limit(ipc, LIMIT_MESSAGE_BYTES),
        .queue_bytes = (int32_t)ipc_limit(ipc, LIMIT_QUEUE_BYTES),
        .queues_max = (int32_t)ipc_limit(ipc, LIMIT_QUEUES),
        .segment_size = REPORTED_SEGMENT_SIZE,
        .headers = in_use ? (int32_t)MIN(bytes, (uint64_t)INT32_MAX) : REPORTED_HEADERS,
        .segments = UINT16_MAX,
    };
    TRY(COPY_OUT(to, info));
    return ipc_highest_index(registry);
}

static int write_status(const struct message_queue *queue, uaddr to, int result)
{
    struct linux_message_status status = {
        .permissions = queue->object.permissions,
        .sent = queue->sent,
        .received = queue->received,
        .changed = queue->object.changed,
        .bytes = queue->bytes,
        .count = queue->messages.length,
        .capacity = queue->capacity,
        .last_sender = queue->last_sender,
        .last_receiver = queue->last_receiver,
    };
    TRY(COPY_OUT(to, status));
    return result;
}

static int set_status(struct ipc_registry *registry, int id, uaddr from)
{
    struct linux_message_status status;
    struct ipc_object *object = NULL;
    TRY(COPY_IN(status, from));
    TRY(ipc_find_owned(registry, id, &object));
    const struct ipc *ipc = CONTAINER_OF(registry, struct ipc, messages);
    if (status.capacity > ipc_limit(ipc, LIMIT_QUEUE_BYTES) && !caller_capable(CAP_SYS_RESOURCE))
        return -EPERM;
    TRY(ipc_set_permissions(object, &status.permissions));
    message_queue_of(object)->capacity = status.capacity;
    wait_queue_wake(&message_queue_of(object)->changed, EVENTS_ALL);
    return 0;
}

int64_t sys_msgctl(struct task *task, int id, int command, uaddr address)
{
    struct ipc_registry *registry = &task->kernel->ipc->messages;
    struct ipc_object *object = NULL;
    if (id < 0)
        return -EINVAL;
    switch (command) {
    case IPC_INFO:
    case MSG_INFO:
        return write_info(registry, command == MSG_INFO, address);
    case IPC_STAT:
        TRY(ipc_find(registry, id, IPC_READ, &object));
        return write_status(message_queue_of(object), address, 0);
    case MSG_STAT:
    case MSG_STAT_ANY:
        TRY(ipc_find_index(registry, id, command == MSG_STAT ? IPC_READ : 0, &object));
        return write_status(message_queue_of(object), address, object->id);
    case IPC_SET:
        return set_status(registry, id, address);
    case IPC_RMID:
        TRY(ipc_find_owned(registry, id, &object));
        message_queue_remove(object);
        return 0;
    default:
        return -EINVAL;
    }
}
