/* System V shared memory. */
#include "sentry/kernel/segments.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "sentry/fs/tmpfs/tmpfs.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

static int make_memory(struct task *task, int key, size_t size, uint32_t flags, struct file **file)
{
    if (size == 0 || size > INT64_MAX)
        return -EINVAL;
    if (flags & SHM_HUGETLB) /* as when none are reserved */
        return caller_capable(CAP_IPC_LOCK) ? -ENOMEM : -EPERM;
    char name[sizeof("SYSV12345678")];
    (void)snprintf(name, sizeof(name), "SYSV%08x", (unsigned)key);
    return tmpfs_create_file(task->kernel->vfs, name, size, file);
}

int64_t sys_shmget(struct task *task, int key, size_t size, uint32_t flags)
{
    struct ipc_registry *registry = &task->kernel->ipc->segments;
    struct ipc_object *found = NULL;
    OWNED(file) file = NULL;
    TRY(ipc_find_key(registry, key, flags, &found));
    if (!found && size > ipc_limit(task->kernel->ipc, LIMIT_SEGMENT_BYTES))
        return -EINVAL;
    if (!found) {
        TRY(make_memory(task, key, size, flags, &file));
        TRY(ipc_find_key(registry, key, flags, &found)); /* it may have blocked */
    }
    if (!found)
        return segment_create(task, key, flags, file);
    TRY(size > segment_of(found)->size ? -EINVAL : ipc_check_access(found, flags));
    return found->id;
}

int64_t sys_shmat(struct task *task, int id, uaddr address, uint32_t flags)
{
    return segment_attach(task, id, address, flags);
}

int64_t sys_shmdt(struct task *task, uaddr address)
{
    return segment_detach(task, address);
}

static int write_limits(struct ipc_registry *registry, uaddr to)
{
    const struct ipc *ipc = CONTAINER_OF(registry, struct ipc, segments);
    uint64_t count = ipc_limit(ipc, LIMIT_SEGMENTS);
    struct linux_segment_limits limits = {ipc_limit(ipc, LIMIT_SEGMENT_BYTES), 1, count, count,
                                          .pages_max = ipc_limit(ipc, LIMIT_SEGMENT_PAGES)};
    TRY(COPY_OUT(to, limits));
    return ipc_highest_index(registry);
}

static int write_info(struct ipc_registry *registry, uaddr to)
{
    struct linux_segment_info info = {.segments = (int32_t)registry->by_index.length};
    TREE_FOR_EACH (struct segment, segment, &registry->by_index, object.index_link) {
        info.pages += page_ceil(segment->size) / PAGE_BYTES;
        info.resident_pages += segment_resident_bytes(segment) / PAGE_BYTES;
    }
    TRY(COPY_OUT(to, info));
    return ipc_highest_index(registry);
}

static int write_status(struct kernel *kernel, const struct segment *segment, uaddr to, int result)
{
    struct linux_segment_status status = {
        .permissions = segment->object.permissions,
        .size = segment->size,
        .attached = segment->attached,
        .detached = segment->detached,
        .changed = segment->object.changed,
        .creator = segment->creator,
        .last_user = segment->last_user,
        .attachments = segment_attachments(kernel, segment),
    };
    TRY(COPY_OUT(to, status));
    return result;
}

static int set_locked(struct segment *segment, bool locked)
{
    uint64_t limit = caller_capable(CAP_IPC_LOCK) ? UINT64_MAX : caller_limit(RLIMIT_MEMLOCK);
    if ((!ipc_is_callers(&segment->object) && !caller_capable(CAP_IPC_LOCK)) ||
        (locked && limit == 0))
        return -EPERM;
    if (locked && page_ceil(segment->size) > limit)
        return -ENOMEM;
    uint32_t *mode = &segment->object.permissions.mode;
    *mode = locked ? *mode | SHM_LOCKED : *mode & ~(uint32_t)SHM_LOCKED;
    return 0;
}

int64_t sys_shmctl(struct task *task, int id, int command, uaddr address)
{
    struct ipc_registry *registry = &task->kernel->ipc->segments;
    struct ipc_object *object = NULL;
    struct linux_segment_status status;
    if (id < 0)
        return -EINVAL;
    switch (command) {
    case IPC_INFO:
        return write_limits(registry, address);
    case SHM_INFO:
        return write_info(registry, address);
    case IPC_STAT:
        TRY(ipc_find(registry, id, IPC_READ, &object));
        return write_status(task->kernel, segment_of(object), address, 0);
    case SHM_STAT:
    case SHM_STAT_ANY:
        TRY(ipc_find_index(registry, id, command == SHM_STAT ? IPC_READ : 0, &object));
        return write_status(task->kernel, segment_of(object), address, object->id);
    case IPC_SET:
        TRY(COPY_IN(status, address));
        TRY(ipc_find_owned(registry, id, &object));
        return ipc_set_permissions(object, &status.permissions);
    case IPC_RMID:
        TRY(ipc_find_owned(registry, id, &object));
        segment_remove(object);
        return 0;
    case SHM_LOCK:
    case SHM_UNLOCK:
        TRY(ipc_find(registry, id, 0, &object));
        return set_locked(segment_of(object), command == SHM_LOCK);
    default:
        return -EINVAL;
    }
}
