/* System V message queues. */
#pragma once

#include "sentry/core/wait.h"
#include "sentry/kernel/ipc_object.h"

struct task;

/* One allocation, to be given to heap_free. */
struct typed_message {
    struct list_link link;
    size_t length; /* of the text */
    int64_t type;  /* this and the text lie as they do in the guest */
    uint8_t text[];
};

struct message_queue {
    struct ipc_object object;
    struct list messages;
    uint64_t bytes;
    uint64_t capacity; /* bounds both the bytes and the number of messages */
    int64_t sent, received;
    int last_sender, last_receiver;
    struct wait_queue changed;
};

static inline struct message_queue *message_queue_of(struct ipc_object *object)
{
    return CONTAINER_OF(object, struct message_queue, object);
}

/* NULL without memory. */
struct typed_message *typed_message_create(size_t length);

/* The type and the text. */
struct span typed_message_span(struct typed_message *message);

/* msgget(2). */
int message_queue_get(struct ipc *ipc, int key, uint32_t flags);
void message_queue_remove(struct ipc_object *object);

/* On success the queue has taken `*message`. May block. */
int message_queue_send(struct task *task, int id, struct typed_message **message, uint32_t flags);

/* Gives a message that may be longer than `room` only with MSG_NOERROR. May block. */
int message_queue_receive(struct task *task, int id, int64_t type, size_t room, uint32_t flags,
                          struct typed_message **message);

ipc_object_visitor message_queue_visit;
