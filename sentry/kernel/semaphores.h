/* System V semaphores. Only semaphore_set_operate and the visitors block. */
#pragma once

#include "sentry/kernel/ipc_object.h"

struct task;

struct semaphore {
    int value;
    int last_pid;
};

struct semaphore_set {
    struct ipc_object object;
    int64_t operated;
    struct list requests;    /* those that wait, oldest first */
    struct list adjustments; /* what each undo record owes it */
    size_t count;
    struct semaphore *semaphores;
};

static inline struct semaphore_set *semaphore_set_of(struct ipc_object *object)
{
    return CONTAINER_OF(object, struct semaphore_set, object);
}

/* semget(2). */
int semaphore_set_get(struct ipc *ipc, int key, int count, uint32_t flags);
void semaphore_set_remove(struct ipc_object *object);

/* semtimedop(2), with a monotonic deadline. */
int semaphore_set_operate(struct task *task, int id,
                          const struct linux_semaphore_operation *operations, size_t count,
                          int64_t deadline);

/* Sets `count` values from `first` on, and forgets what was to be undone to them. */
void semaphore_set_assign(struct semaphore_set *set, size_t first, const uint16_t *values,
                          size_t count, int pid);

/* How many tasks wait for this semaphore to become zero, or else to grow. */
int semaphore_set_count_waiters(const struct semaphore_set *set, size_t index, bool for_zero);

int semaphore_undo_share(struct task *parent, struct task *child);

/* If no other task shares the record, its operations are undone. */
void semaphore_undo_leave(struct task *task);

ipc_object_visitor semaphore_set_visit;

/* As image_object, after the sets. */
int semaphore_undo_visit(struct image *image, struct semaphore_undo **object);
