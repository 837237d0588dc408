/* The sandbox's System V objects and POSIX message queues. */
#pragma once

#include "platform/base/table.h"
#include "platform/base/text.h"
#include "platform/base/tree.h"

struct kernel;

/* The objects of one kind. Zeroed is empty. */
struct ipc_registry {
    struct tree by_index;
    struct table by_key;
    uint32_t next_index;
    uint32_t sequence;
};

/* Zeroed is empty. */
struct ipc {
    struct ipc_registry semaphores;
    struct ipc_registry messages;
    struct ipc_registry segments;
};

/* What a task's SEM_UNDO operations will give back; shared by CLONE_SYSVSEM. */
struct semaphore_undo;

/* The text of /proc/sysvipc/sem, msg and shm. */
void semaphores_describe(struct kernel *kernel, struct text *text);
void messages_describe(struct kernel *kernel, struct text *text);
void segments_describe(struct kernel *kernel, struct text *text);
