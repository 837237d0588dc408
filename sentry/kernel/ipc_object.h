/*
 * What the three kinds of System V object share: keys, ids and permissions. Nothing here blocks.
 * Objects have no reference count, so a call that has blocked looks its id up again.
 */
#pragma once

#include <sys/ipc.h>

#include "abi/linux/ipc.h"
#include "sentry/kernel/ipc.h"

enum { IPC_READ = 0444, IPC_WRITE = 0222, IPC_EXECUTE = 0111, IPC_MODE_MASK = 0777 };

struct ipc_object {
    struct ipc_registry *registry;
    struct tree_link index_link;
    struct table_link key_link; /* unless its key is IPC_PRIVATE */
    int id;
    struct linux_ipc_permissions permissions;
    int64_t changed;
};

/* The date in seconds. */
int64_t ipc_now(void);

/* The first half of semget and its like. `*found` is NULL if an object is to be made. */
int ipc_find_key(struct ipc_registry *registry, int key, uint32_t flags, struct ipc_object **found);

/* For zeroed memory. The caller has checked the limit on objects. Gives the id. */
int ipc_add(struct ipc_registry *registry, struct ipc_object *object, int key, uint32_t flags);

/* Frees the key for another object. */
void ipc_make_private(struct ipc_object *object);
void ipc_unregister(struct ipc_object *object);
void ipc_remove_all(struct ipc_registry *registry, void (*remove)(struct ipc_object *object));

/* `access` is mode bits, in any of the three places. Gives -EACCES without all of them. */
int ipc_check_access(const struct ipc_object *object, uint32_t access);

/* These give -EINVAL if there is none. The last is for whoever may change or remove it. */
int ipc_find(struct ipc_registry *registry, int id, uint32_t access, struct ipc_object **found);
int ipc_find_index(struct ipc_registry *registry, int index, uint32_t access,
                   struct ipc_object **found);
int ipc_find_owned(struct ipc_registry *registry, int id, struct ipc_object **found);

/* Whether the caller's effective user is its owner or its creator. */
bool ipc_is_callers(const struct ipc_object *object);

/* IPC_SET. */
int ipc_set_permissions(struct ipc_object *object, const struct linux_ipc_permissions *given);

/* What IPC_INFO gives: the highest index in use, or zero. */
int ipc_highest_index(const struct ipc_registry *registry);

/* Saves the object; or, given NULL, loads one. These three may block. */
typedef int ipc_object_visitor(struct image *image, struct ipc_object *saved);
int ipc_registry_visit(struct image *image, struct ipc_registry *registry,
                       ipc_object_visitor *visit);

/* What every object has. Loading adds it to the registry, unless that fails. */
int ipc_object_visit(struct image *image, struct ipc_registry *registry, struct ipc_object *object);
