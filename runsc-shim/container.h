/*
 * What the host remembers of a container: a folder under the state root, named by its id, with a
 * state file and the control socket. A command that changes the container locks the folder; the
 * file is replaced whole, so one that only reads needs no lock.
 */
#pragma once

#include "runsc-shim/config/config.h"
#include "runsc-shim/files.h"
#include "runsc-shim/host_process.h"
#include "runsc-shim/policy/resolvers.h"

#define OCI_VERSION "1.2.0"

/* In the folder of a container that has a policy. */
#define POLICY_SOCKET "policy"
#define TRUST_FILE "ca-certificates.crt"

/* Holds `disk_write_bytes` for a pod's later containers, where there is no keeper to tell them. */
#define QUOTA_FILE "quota"

/* POLICY_SOCKET's name until there is a policy, so that nothing starts the keeper before. */
#define IDLE_POLICY_SOCKET "no-policy"

enum status { CREATING, CREATED, RUNNING, PAUSED, STOPPED };

struct container {
    const char *root;
    const char *id;
    int directory;
    enum status status; /* as of container_open or container_lock */
    struct host_process stand_in;
    struct host_process sentry;
    bool is_member;        /* of another container's sandbox, so `sentry` is not its own */
    bool is_paused_inside; /* by the Sentry, not by its cgroup */
    char *policy;          /* as in struct pod */
    const char *bundle;
    const char *rootfs;
    struct timestamp created;
    struct json annotations;
    struct json hooks;
    struct json summary; /* see explain/summary.h */
    struct cgroup cgroup;
    struct resolvers resolvers;
    struct json_file file;
};

void container_close(struct container *container);
#define SCOPED_CONTAINER(name) \
    __attribute__((cleanup(container_close))) struct container name = {.directory = -1}

/* Takes the id for a new container, which is locked and borrows from `config`. */
int container_claim(struct container *container, const char *root, const char *id,
                    const struct config *config);

/* Whether this runtime has a container of that id. runc may share the root. */
bool container_exists(const char *root, const char *id);
int container_open(struct container *container, const char *root, const char *id);

/* Waits for other commands, then reads the state again. */
int container_lock(struct container *container);

/* Whether container_lock would wait. If not, the lock is now held. */
bool container_is_busy(struct container *container);
void container_unlock(struct container *container);

int container_save(struct container *container);

/* Whether its folder has that name. */
bool container_has_entry(const struct container *container, const char *name);

/* Removes the folder. It must be locked, and its processes gone. */
int container_forget(struct container *container);

/* Removes the folder of a container whose creation was cut off before it had a state file. */
void container_forget_remains(const char *root, const char *id);

/* These give a descriptor for the control socket. */
int container_listen(const struct container *container);
int container_connect(const struct container *container);

/* The state as the OCI specification has it, with runc's additions. */
cJSON *container_describe(const struct container *container);
const char *status_name(enum status status);
