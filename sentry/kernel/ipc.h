/* The sandbox's System V objects and POSIX message queues. */
#pragma once

#include "platform/base/list.h"
#include "platform/base/table.h"
#include "platform/base/text.h"
#include "platform/base/tree.h"

struct image;
struct kernel;

/* Linux's defaults. */
enum {
    SEMAPHORE_SETS_MAX = 32000,
    SEMAPHORES_PER_SET_MAX = 32000,
    SEMAPHORES_MAX = SEMAPHORE_SETS_MAX * SEMAPHORES_PER_SET_MAX,
    SEMAPHORE_OPERATIONS_MAX = 500,
    SEMAPHORE_VALUE_MAX = 32767,
    MQUEUES_MAX = 256,
    MQUEUE_MESSAGES_MAX = 10,        /* also the default */
    MQUEUE_MESSAGE_BYTES_MAX = 8192, /* also the default */
};

/* Those that /proc/sys can change. */
enum ipc_limit {
    LIMIT_MESSAGE_BYTES,
    LIMIT_QUEUE_BYTES,
    LIMIT_QUEUES,
    LIMIT_SEGMENT_BYTES,
    LIMIT_SEGMENT_PAGES, /* of all together */
    LIMIT_SEGMENTS,
    IPC_LIMIT_COUNT,
};

/* The objects of one kind. Zeroed is empty. */
struct ipc_registry {
    struct tree by_index;
    struct table by_key;
    uint32_t next_index;
    uint32_t sequence;
};

/* Zeroed is empty. */
struct ipc {
    struct {
        bool is_set;
        uint64_t value;
    } limits[IPC_LIMIT_COUNT];
    struct list kernels; /* that use it, by `ipc_link` */
    struct ipc_registry semaphores;
    struct ipc_registry messages;
    struct ipc_registry segments;
    struct tree attachments;    /* of segments, by the address of the file that is mapped */
    struct fs_context *mqueues; /* rooted in their filesystem; NULL until it is first needed */
};

static inline uint64_t ipc_limit(const struct ipc *ipc, enum ipc_limit which)
{
    const uint64_t huge = UINT64_MAX - (UINT64_C(1) << 24);
    const uint64_t defaults[] = {
        [LIMIT_MESSAGE_BYTES] = 8192, [LIMIT_QUEUE_BYTES] = 16384,  [LIMIT_QUEUES] = 32000,
        [LIMIT_SEGMENT_BYTES] = huge, [LIMIT_SEGMENT_PAGES] = huge, [LIMIT_SEGMENTS] = 4096,
    };
    return ipc->limits[which].is_set ? ipc->limits[which].value : defaults[which];
}

/* What a task's SEM_UNDO operations will give back; shared by CLONE_SYSVSEM. */
struct semaphore_undo;

/* The text of /proc/sysvipc/sem, msg and shm. */
void semaphores_describe(struct kernel *kernel, struct text *text);
void messages_describe(struct kernel *kernel, struct text *text);
void segments_describe(struct kernel *kernel, struct text *text);

/* The System V objects, in a checkpoint. May block. */
int ipc_visit(struct image *image);
