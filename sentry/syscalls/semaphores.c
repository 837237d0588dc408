/* System V semaphores. */
#include "sentry/kernel/semaphores.h"

#include <sys/sem.h>

#include "sentry/core/duration.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

enum { REPORTED_UNDO_SIZE = 20 };

int64_t sys_semget(struct task *task, int key, int count, uint32_t flags)
{
    return semaphore_set_get(task->kernel->ipc, key, count, flags);
}

int64_t sys_semtimedop(struct task *task, int id, uaddr from, uint32_t count, uaddr timeout_from)
{
    struct linux_timespec timeout;
    struct linux_semaphore_operation operations[SEMAPHORE_OPERATIONS_MAX];
    if (!uaddr_is_null(timeout_from))
        TRY(COPY_IN(timeout, timeout_from));
    if (count > SEMAPHORE_OPERATIONS_MAX)
        return -E2BIG;
    if (count == 0)
        return -EINVAL;
    TRY(copy_in(span_slice(SPAN_OF(operations), 0, count * sizeof(operations[0])), from));
    int64_t deadline = NEVER;
    if (!uaddr_is_null(timeout_from))
        deadline = caller_deadline_after(TRY(timespec_to_nanoseconds(timeout)));
    return semaphore_set_operate(task, id, operations, count, deadline);
}

int64_t sys_semop(struct task *task, int id, uaddr from, uint32_t count)
{
    return sys_semtimedop(task, id, from, count, (uaddr){0});
}

static int write_info(struct ipc_registry *registry, bool in_use, uaddr to)
{
    struct linux_semaphore_info info = {
        .map_entries = SEMAPHORES_MAX,
        .sets_max = SEMAPHORE_SETS_MAX,
        .semaphores_max = SEMAPHORES_MAX,
        .undo_max = SEMAPHORES_MAX,
        .per_set_max = SEMAPHORES_PER_SET_MAX,
        .operations_max = SEMAPHORE_OPERATIONS_MAX,
        .undo_entries_max = SEMAPHORE_OPERATIONS_MAX,
        .undo_size = in_use ? (int32_t)registry->by_index.length : REPORTED_UNDO_SIZE,
        .value_max = SEMAPHORE_VALUE_MAX,
        .adjustment_max = in_use ? 0 : SEMAPHORE_VALUE_MAX,
    };
    TREE_FOR_EACH (struct semaphore_set, set, &registry->by_index, object.index_link)
        info.adjustment_max += in_use ? (int32_t)set->count : 0;
    TRY(COPY_OUT(to, info));
    return ipc_highest_index(registry);
}

static int write_status(struct semaphore_set *set, uaddr to, int result)
{
    struct linux_semaphore_status status = {set->object.permissions, .operated = set->operated,
                                            .changed = set->object.changed, .count = set->count};
    TRY(COPY_OUT(to, status));
    return result;
}

static int get_one(const struct semaphore_set *set, size_t index, int command)
{
    if (index >= set->count)
        return -EINVAL;
    if (command == GETVAL)
        return set->semaphores[index].value;
    if (command == GETPID)
        return set->semaphores[index].last_pid;
    return semaphore_set_count_waiters(set, index, command == GETZCNT);
}

static int get_all(const struct semaphore_set *set, uaddr to)
{
    AUTO_FREE uint16_t *values = NEW_ARRAY(uint16_t, set->count);
    if (!values)
        return -ENOMEM;
    for (size_t index = 0; index < set->count; index++)
        values[index] = (uint16_t)set->semaphores[index].value;
    return copy_out(to, bytes_make(values, set->count * sizeof(*values)));
}

static int set_one(struct task *task, int id, size_t index, int value)
{
    if (value < 0 || value > SEMAPHORE_VALUE_MAX)
        return -ERANGE;
    struct ipc_object *object = NULL;
    TRY(ipc_find(&task->kernel->ipc->semaphores, id, 0, &object));
    TRY(index < semaphore_set_of(object)->count ? ipc_check_access(object, IPC_WRITE) : -EINVAL);
    semaphore_set_assign(semaphore_set_of(object), index, &(uint16_t){(uint16_t)value}, 1,
                         task->process->pid);
    return 0;
}

static int set_all(struct task *task, int id, uaddr from)
{
    struct ipc_registry *registry = &task->kernel->ipc->semaphores;
    struct ipc_object *object = NULL;
    TRY(ipc_find(registry, id, IPC_WRITE, &object));
    size_t count = semaphore_set_of(object)->count;
    AUTO_FREE uint16_t *values = NEW_ARRAY(uint16_t, count);
    if (!values)
        return -ENOMEM;
    TRY(copy_in(span_make(values, count * sizeof(*values)), from));
    for (size_t index = 0; index < count; index++) {
        if (values[index] > SEMAPHORE_VALUE_MAX)
            return -ERANGE;
    }
    if (ipc_find(registry, id, IPC_WRITE, &object) < 0 || semaphore_set_of(object)->count != count)
        return -EIDRM;
    semaphore_set_assign(semaphore_set_of(object), 0, values, count, task->process->pid);
    return 0;
}

int64_t sys_semctl(struct task *task, int id, int index, int command, uint64_t argument)
{
    struct ipc_registry *registry = &task->kernel->ipc->semaphores;
    struct ipc_object *object = NULL;
    struct linux_semaphore_status status;
    uaddr address = uaddr_make(argument);
    if (id < 0)
        return -EINVAL;
    switch (command) {
    case IPC_INFO:
    case SEM_INFO:
        return write_info(registry, command == SEM_INFO, address);
    case IPC_STAT:
        TRY(ipc_find(registry, id, IPC_READ, &object));
        return write_status(semaphore_set_of(object), address, 0);
    case SEM_STAT:
    case SEM_STAT_ANY:
        TRY(ipc_find_index(registry, id, command == SEM_STAT ? IPC_READ : 0, &object));
        return write_status(semaphore_set_of(object), address, object->id);
    case GETVAL:
    case GETPID:
    case GETNCNT:
    case GETZCNT:
        TRY(ipc_find(registry, id, IPC_READ, &object));
        return get_one(semaphore_set_of(object), (size_t)index, command);
    case GETALL:
        TRY(ipc_find(registry, id, IPC_READ, &object));
        return get_all(semaphore_set_of(object), address);
    case SETVAL:
        return set_one(task, id, (size_t)index, (int)argument);
    case SETALL:
        return set_all(task, id, address);
    case IPC_SET:
        TRY(COPY_IN(status, address));
        TRY(ipc_find_owned(registry, id, &object));
        return ipc_set_permissions(object, &status.permissions);
    case IPC_RMID:
        TRY(ipc_find_owned(registry, id, &object));
        semaphore_set_remove(object);
        return 0;
    default:
        return -EINVAL;
    }
}
