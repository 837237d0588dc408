#include "sentry/kernel/ipc_object.h"

#include <errno.h>

#include "platform/sched/clock.h"
#include "sentry/core/credentials.h"
#include "sentry/core/image.h"

/* An id is a sequence number above an index, so that a stale one finds nothing. */
enum { INDEX_BITS = 15, INDEX_COUNT = 1 << INDEX_BITS, INDEX_CYCLE_MIN = 64 };

int64_t ipc_now(void)
{
    return clock_realtime() / SECOND;
}

static uint64_t hash_of(int key)
{
    return table_hash(0, BYTES_OF(key));
}

int ipc_find_key(struct ipc_registry *registry, int key, uint32_t flags, struct ipc_object **found)
{
    *found = NULL;
    if (key == IPC_PRIVATE)
        return 0;
    TABLE_FOR_EACH_MATCH (struct ipc_object, object, &registry->by_key, hash_of(key), key_link) {
        if (object->permissions.key != key)
            continue;
        *found = object;
        return (flags & IPC_CREAT) && (flags & IPC_EXCL) ? -EEXIST : 0;
    }
    return flags & IPC_CREAT ? 0 : -ENOENT;
}

/* Indexes stay low, since ipcs tries every one up to the highest. */
static uint32_t unused_index(struct ipc_registry *registry)
{
    size_t cycle = MAX(registry->by_index.length * 3 / 2, (size_t)INDEX_CYCLE_MIN);
    for (;;) {
        if (registry->next_index >= MIN(cycle, (size_t)INDEX_COUNT)) {
            registry->next_index = 0;
            registry->sequence++;
        }
        uint32_t index = registry->next_index++;
        if (!tree_find(&registry->by_index, index))
            return index;
    }
}

static void enter(struct ipc_registry *registry, struct ipc_object *object, uint32_t index)
{
    object->registry = registry;
    object->id = object->permissions.sequence << INDEX_BITS | (int)index;
    tree_insert(&registry->by_index, &object->index_link, index);
    if (object->permissions.key != IPC_PRIVATE)
        table_insert(&registry->by_key, &object->key_link, hash_of(object->permissions.key));
}

int ipc_add(struct ipc_registry *registry, struct ipc_object *object, int key, uint32_t flags)
{
    uint32_t user = credentials_current()->user.effective;
    uint32_t group = credentials_current()->group.effective;
    uint32_t index = unused_index(registry);
    object->permissions = (struct linux_ipc_permissions){key,
                                                         user,
                                                         group,
                                                         user,
                                                         group,
                                                         flags & IPC_MODE_MASK,
                                                         .sequence = (uint16_t)registry->sequence};
    object->changed = ipc_now();
    enter(registry, object, index);
    return object->id;
}

void ipc_make_private(struct ipc_object *object)
{
    if (object->permissions.key != IPC_PRIVATE)
        table_remove(&object->registry->by_key, &object->key_link);
    object->permissions.key = IPC_PRIVATE;
}

void ipc_unregister(struct ipc_object *object)
{
    ipc_make_private(object);
    tree_remove(&object->registry->by_index, &object->index_link);
}

void ipc_remove_all(struct ipc_registry *registry, void (*remove)(struct ipc_object *object))
{
    TREE_FOR_EACH (struct ipc_object, object, &registry->by_index, index_link)
        remove(object);
}

bool ipc_is_callers(const struct ipc_object *object)
{
    uint32_t user = credentials_current()->user.effective;
    return user == object->permissions.user || user == object->permissions.creator_user;
}

int ipc_check_access(const struct ipc_object *object, uint32_t access)
{
    const struct linux_ipc_permissions *permissions = &object->permissions;
    uint32_t granted = permissions->mode;
    if (ipc_is_callers(object))
        granted >>= 6;
    else if (credentials_in_group(credentials_current(), permissions->group) ||
             credentials_in_group(credentials_current(), permissions->creator_group))
        granted >>= 3;
    uint32_t wanted = (access | access >> 3 | access >> 6) & 7;
    return !(wanted & ~granted) || caller_capable(CAP_IPC_OWNER) ? 0 : -EACCES;
}

static struct ipc_object *object_at(struct ipc_registry *registry, int index)
{
    return TREE_FIND(&registry->by_index, (uint64_t)(index % INDEX_COUNT), struct ipc_object,
                     index_link);
}

int ipc_find_index(struct ipc_registry *registry, int index, uint32_t access,
                   struct ipc_object **found)
{
    *found = object_at(registry, index);
    return *found ? ipc_check_access(*found, access) : -EINVAL;
}

int ipc_find(struct ipc_registry *registry, int id, uint32_t access, struct ipc_object **found)
{
    *found = object_at(registry, id);
    return *found && (*found)->id == id ? ipc_check_access(*found, access) : -EINVAL;
}

int ipc_find_owned(struct ipc_registry *registry, int id, struct ipc_object **found)
{
    TRY(ipc_find(registry, id, 0, found));
    return ipc_is_callers(*found) || caller_capable(CAP_SYS_ADMIN) ? 0 : -EPERM;
}

int ipc_set_permissions(struct ipc_object *object, const struct linux_ipc_permissions *given)
{
    if (given->user == UINT32_MAX || given->group == UINT32_MAX)
        return -EINVAL;
    object->permissions.user = given->user;
    object->permissions.group = given->group;
    object->permissions.mode &= ~(uint32_t)IPC_MODE_MASK;
    object->permissions.mode |= given->mode & IPC_MODE_MASK;
    object->changed = ipc_now();
    return 0;
}

int ipc_highest_index(const struct ipc_registry *registry)
{
    const struct tree_link *last = tree_at_or_below(&registry->by_index, UINT64_MAX);
    return last ? (int)last->key : 0;
}

int ipc_object_visit(struct image *image, struct ipc_registry *registry, struct ipc_object *object)
{
    uint32_t index = (uint32_t)image_unsigned(image, object->index_link.key, INDEX_COUNT - 1);
    VISIT_ABI(image, object->permissions);
    VISIT(image, object->changed);
    if (!image->loading)
        return image->error;
    TRY(image_require(image, !tree_find(&registry->by_index, index), "System V id"));
    enter(registry, object, index);
    return 0;
}

int ipc_registry_visit(struct image *image, struct ipc_registry *registry,
                       ipc_object_visitor *visit)
{
    VISIT_WITHIN(image, registry->next_index, 0, INDEX_COUNT);
    VISIT(image, registry->sequence);
    struct tree_link *link = tree_at_or_above(&registry->by_index, 0);
    for (size_t left = image_count(image, registry->by_index.length, INDEX_COUNT); left; left--) {
        TRY(visit(image, LINK_OWNER(link, struct ipc_object, index_link)));
        link = link ? tree_next(link) : NULL;
    }
    return image->error;
}
