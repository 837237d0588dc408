#include "sentry/kernel/messages.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/msg.h>

#include "sentry/core/image.h"
#include "sentry/kernel/task.h"

struct typed_message *typed_message_create(size_t length)
{
    struct typed_message *message = heap_allocate(1, sizeof(*message) + length);
    if (message)
        message->length = length;
    return message;
}

struct span typed_message_span(struct typed_message *message)
{
    return span_after(span_make(message, sizeof(*message) + message->length),
                      offsetof(struct typed_message, type));
}

int message_queue_get(struct ipc *ipc, int key, uint32_t flags)
{
    struct ipc_object *found = NULL;
    TRY(ipc_find_key(&ipc->messages, key, flags, &found));
    if (found)
        return TRY(ipc_check_access(found, flags)) + found->id;
    if (ipc->messages.by_index.length >= ipc_limit(ipc, LIMIT_QUEUES))
        return -ENOSPC;
    struct message_queue *queue = NEW(struct message_queue);
    if (!queue)
        return -ENOMEM;
    queue->capacity = ipc_limit(ipc, LIMIT_QUEUE_BYTES);
    return ipc_add(&ipc->messages, &queue->object, key, flags);
}

void message_queue_remove(struct ipc_object *object)
{
    struct message_queue *queue = message_queue_of(object);
    wait_queue_wake(&queue->changed, EVENTS_ALL);
    while (!list_is_empty(&queue->messages))
        heap_free(LIST_POP(&queue->messages, struct typed_message, link));
    ipc_unregister(object);
    heap_free(queue);
}

static int find_queue(struct task *task, int id, uint32_t access, struct message_queue **queue)
{
    struct ipc_object *object = NULL;
    TRY(ipc_find(&task->kernel->ipc->messages, id, access, &object));
    *queue = message_queue_of(object);
    return 0;
}

/* Waits for room if `access` is IPC_WRITE, else for a message, and finds the queue again. */
static int await_change(struct task *task, uint32_t access, struct message_queue **queue)
{
    int id = (*queue)->object.id;
    if (wait_on(&(*queue)->changed, access == IPC_WRITE ? POLLOUT : POLLIN, NEVER) < 0)
        return -ERESTARTNOHAND;
    int result = find_queue(task, id, access, queue);
    return result == -EINVAL ? -EIDRM : result;
}

int message_queue_send(struct task *task, int id, struct typed_message **message, uint32_t flags)
{
    struct message_queue *queue = NULL;
    TRY(find_queue(task, id, IPC_WRITE, &queue));
    while (queue->bytes + (*message)->length > queue->capacity ||
           queue->messages.length >= queue->capacity)
        TRY(flags & IPC_NOWAIT ? -EAGAIN : await_change(task, IPC_WRITE, &queue));
    queue->bytes += (*message)->length;
    list_append(&queue->messages, &MOVE(*message)->link);
    queue->sent = ipc_now();
    queue->last_sender = task->process->pid;
    wait_queue_wake(&queue->changed, POLLIN);
    return 0;
}

static struct typed_message *select_message(struct message_queue *queue, int64_t type,
                                            uint32_t flags)
{
    struct typed_message *lowest = NULL;
    int64_t position = 0;
    LIST_FOR_EACH (struct typed_message, message, &queue->messages, link) {
        if (flags & MSG_COPY) {
            if (position++ == type)
                return message;
        } else if (type < 0) {
            if (-message->type >= type && (!lowest || message->type < lowest->type))
                lowest = message;
        } else if (type == 0 || (message->type == type) == !(flags & MSG_EXCEPT)) {
            return message;
        }
    }
    return lowest;
}

static int copy_message(struct typed_message *original, struct typed_message **copy)
{
    *copy = typed_message_create(original->length);
    if (!*copy)
        return -ENOMEM;
    span_copy(typed_message_span(*copy), span_bytes(typed_message_span(original)));
    return 0;
}

int message_queue_receive(struct task *task, int id, int64_t type, size_t room, uint32_t flags,
                          struct typed_message **message)
{
    struct message_queue *queue = NULL;
    struct typed_message *found = NULL;
    TRY(find_queue(task, id, IPC_READ, &queue));
    while (!(found = select_message(queue, type, flags)))
        TRY(flags & IPC_NOWAIT ? -ENOMSG : await_change(task, IPC_READ, &queue));
    if (found->length > room && !(flags & MSG_NOERROR))
        return -E2BIG;
    if (flags & MSG_COPY)
        return found->length > room ? -EINVAL : copy_message(found, message);
    list_remove(&found->link);
    queue->bytes -= found->length;
    queue->received = ipc_now();
    queue->last_receiver = task->process->pid;
    wait_queue_wake(&queue->changed, POLLOUT);
    *message = found;
    return 0;
}

void messages_describe(struct kernel *kernel, struct text *text)
{
    text_printf(text, "%10s %10s %5s  %10s %10s %5s %5s %5s %5s %5s %5s %10s %10s %10s\n", "key",
                "msqid", "perms", "cbytes", "qnum", "lspid", "lrpid", "uid", "gid", "cuid", "cgid",
                "stime", "rtime", "ctime");
    TREE_FOR_EACH (struct message_queue, queue, &kernel->ipc->messages.by_index,
                   object.index_link) {
        const struct linux_ipc_permissions *owner = &queue->object.permissions;
        text_printf(text, "%10d %10d  %4o  %10" PRIu64 " %10zu %5d %5d %5u %5u %5u %5u", owner->key,
                    queue->object.id, owner->mode, queue->bytes, queue->messages.length,
                    queue->last_sender, queue->last_receiver, owner->user, owner->group,
                    owner->creator_user, owner->creator_group);
        text_printf(text, " %10" PRId64 " %10" PRId64 " %10" PRId64 "\n", queue->sent,
                    queue->received, queue->object.changed);
    }
}

static int visit_messages(struct image *image, struct message_queue *queue)
{
    struct list_link *link = queue->messages.first;
    for (size_t left = image_count(image, queue->messages.length, SIZE_MAX); left; left--) {
        struct typed_message *message = LINK_OWNER(link, struct typed_message, link);
        size_t length = image_count(image, message ? message->length : 0, INT32_MAX);
        if (link) {
            link = link->next;
        } else if ((message = typed_message_create(length))) {
            list_append(&queue->messages, &message->link);
            queue->bytes += length;
        } else {
            return -ENOMEM;
        }
        image_span(image, typed_message_span(message));
        TRY(image_require(image, message->type > 0, "message type"));
    }
    return image->error;
}

int message_queue_visit(struct image *image, struct ipc_object *saved)
{
    AUTO_FREE struct message_queue *made = saved ? NULL : NEW(struct message_queue);
    struct message_queue *queue = saved ? message_queue_of(saved) : made;
    if (!queue)
        return -ENOMEM;
    TRY(ipc_object_visit(image, &image->kernel->ipc->messages, &queue->object));
    (void)MOVE(made);
    VISIT(image, queue->capacity);
    VISIT(image, queue->sent);
    VISIT(image, queue->received);
    VISIT(image, queue->last_sender);
    VISIT(image, queue->last_receiver);
    return visit_messages(image, queue);
}
