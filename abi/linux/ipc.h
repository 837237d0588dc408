/* System V IPC and POSIX message queues as the guest passes them. */
#pragma once

#include <stdint.h>

struct linux_ipc_permissions {
    int32_t key;
    uint32_t user, group, creator_user, creator_group;
    uint32_t mode;
    uint16_t sequence, padding[3];
    uint64_t reserved[2];
};
_Static_assert(sizeof(struct linux_ipc_permissions) == 48, "ipc64_perm");

struct linux_semaphore_status {
    struct linux_ipc_permissions permissions;
    int64_t operated, padding1, changed, padding2;
    uint64_t count;
    uint64_t reserved[2];
};
_Static_assert(sizeof(struct linux_semaphore_status) == 104, "semid64_ds");

struct linux_semaphore_operation {
    uint16_t index;
    int16_t amount;
    int16_t flags;
};

/* SEM_INFO puts the sets in use in `undo_size`, and the semaphores in use in `adjustment_max`. */
struct linux_semaphore_info {
    int32_t map_entries, sets_max, semaphores_max, undo_max, per_set_max, operations_max;
    int32_t undo_entries_max, undo_size, value_max, adjustment_max;
};

struct linux_message_status {
    struct linux_ipc_permissions permissions;
    int64_t sent, received, changed;
    uint64_t bytes, count, capacity;
    int32_t last_sender, last_receiver;
    uint64_t reserved[2];
};
_Static_assert(sizeof(struct linux_message_status) == 120, "msqid64_ds");

/* MSG_INFO puts the queues, messages and bytes in use in `pool`, `map` and `headers`. */
struct linux_message_info {
    int32_t pool, map, message_bytes_max, queue_bytes, queues_max, segment_size, headers;
    uint16_t segments, padding;
};

struct linux_segment_status {
    struct linux_ipc_permissions permissions;
    uint64_t size;
    int64_t attached, detached, changed;
    int32_t creator, last_user;
    uint64_t attachments;
    uint64_t reserved[2];
};
_Static_assert(sizeof(struct linux_segment_status) == 112, "shmid64_ds");

struct linux_segment_limits {
    uint64_t size_max, size_min, segments_max, per_process_max, pages_max;
    uint64_t reserved[4];
};

struct linux_segment_info {
    int32_t segments, padding;
    uint64_t pages, resident_pages, swapped_pages;
    uint64_t reserved[2];
};

struct linux_mqueue_attributes {
    int64_t flags, capacity, message_bytes, count;
    int64_t reserved[4];
};

enum {
    LINUX_MQUEUE_PRIORITIES = 32768,
    LINUX_MQUEUE_COOKIE_BYTES = 32, /* its last byte says which of the next two happened */
    LINUX_MQUEUE_COOKIE_WOKEN = 1,
    LINUX_MQUEUE_COOKIE_REMOVED = 2,
};
