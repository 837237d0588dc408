/*
 * System V shared memory. A segment is a file in memory. Each shmat opens it anew and maps it, so
 * the attachment ends with that open file, however its mappings are split, copied or dropped.
 */
#pragma once

#include "sentry/kernel/ipc_object.h"
#include "sentry/vfs/file.h"

struct task;

struct segment {
    struct ipc_object object;
    struct path path;
    uint64_t size;
    size_t open_files;
    int64_t attached, detached;
    int creator, last_user;
};

static inline struct segment *segment_of(struct ipc_object *object)
{
    return CONTAINER_OF(object, struct segment, object);
}

/* Makes a segment of the whole of `file`, and gives its id. Never blocks. */
int segment_create(struct task *task, int key, uint32_t flags, struct file *file);

/* It goes once it is attached nowhere. Never blocks. */
void segment_remove(struct ipc_object *object);

/* shmat(2) and shmdt(2). May block. */
int64_t segment_attach(struct task *task, int id, uaddr address, uint32_t flags);
int segment_detach(struct task *task, uaddr address);

/* Counts its mappings in every process. */
uint64_t segment_attachments(struct kernel *kernel, const struct segment *segment);
uint64_t segment_resident_bytes(const struct segment *segment);

/* The segments, and then the open files that attach them. May block. */
int segments_visit(struct image *image);
