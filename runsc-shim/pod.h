/*
 * Which sandbox a container belongs in. Processes, IPC objects and a host name exist only in a
 * Sentry, so a container that shares any with another, or is in its pod, is a member of its
 * sandbox.
 */
#pragma once

#include "runsc-shim/container.h"
#include "runsc-shim/settings.h"

/* How a member joins. Without `is_joined`, the container gets a sandbox of its own. */
struct pod {
    bool is_joined;
    struct container peer;  /* the container whose sandbox it enters */
    struct container first; /* the one that started that sandbox, which may be the same */
    char peer_id[NAME_MAX + 1], first_id[NAME_MAX + 1];
    uint32_t shares;           /* CONTROL_SHARE_ bits: what it has in common with the peer */
    struct text policy;        /* names what limits its network; empty if nothing does */
    uint64_t disk_write_bytes; /* the sandbox's quota for each container, or zero */
};

void pod_close(struct pod *pod);
#define SCOPED_POD(name)                                                         \
    __attribute__((cleanup(pod_close))) struct pod name = {.peer.directory = -1, \
                                                           .first.directory = -1}

/* Fills in `pod`, even for a container that joins none. Fails if it asks to share what it cannot.
 */
int pod_find(struct pod *pod, const struct settings *settings, const struct config *config);

/* Whether any running container is a member of the sandbox that `first` started. */
bool pod_has_members(const struct container *first);

/* Calls `visit` for each of them, up to its first failure. */
typedef int member_visitor(const struct container *member, const void *argument);
int pod_visit_members(const struct container *first, member_visitor *visit, const void *argument);

/* The first container of a pod has the Sentry in its cgroup, so it needs more than it asks for. */
void pod_adjust_resources(struct resources *resources, struct json annotations);
