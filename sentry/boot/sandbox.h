/* The running sandbox: what its containers share, and each that the command has made in it. */
#pragma once

#include "platform/host/control.h"
#include "platform/nursery.h"
#include "sentry/kernel/bpf.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/vfs.h"

struct guest;

struct sandbox {
    /* From the host, before the jail closed. */
    struct platform *platform;
    uint64_t host_memory;
    uint64_t descriptor_limit;
    int network_link; /* -1 for no network */

    size_t members; /* containers that have joined the first */
    struct vfs vfs;
    struct device_driver memory_devices;
    struct device_driver terminals;
};

struct container {
    struct sandbox *sandbox;
    struct budget budget; /* its limit is all the memory that the container sees */
    struct bpf_program seccomp;
    struct kernel kernel;
    struct gofer *gofer;
    struct fs_context *fs; /* its mounts; NULL until it is made */
    struct guest *first;
    bool has_overlay;                   /* above its root */
    struct changes_report *last_report; /* to be written as it ends, or NULL */
    int network_link;                   /* for a network of its own; or -1 */
    bool owns_network;
    size_t requests; /* that are being served; `kernel.drained` hears of the end of each */
    bool is_held;    /* by a checkpoint, whose end `kernel.drained` also hears of */

    bool is_member; /* see member.h */
    struct nursery nursery;
};

/* A control request that is being served. */
struct request {
    struct reader body;
    int *descriptors; /* those not yet taken */
    size_t descriptor_count;
    struct text result;
    struct text error;
};

/* Takes the next descriptor; -EPROTO if there is none. */
int request_take_descriptor(struct request *request);

/* If `result` is a negative errno, explains it as "WHAT: its text". Gives `result`. */
int request_check(struct request *request, int result, const char *format, ...) PRINTF_LIKE(3);

/* For zeroed memory. */
void container_init(struct container *container, struct sandbox *sandbox,
                    struct platform *platform);

/* Kills its processes for good. The end of the first container is the sandbox's. Never blocks. */
void container_kill(struct container *container);

/* Builds the kernel and the mounts from a request's `container`. May block. */
int container_create(struct container *container, struct request *request);

/* Applies a request's `limits`. */
void container_set_limits(struct container *container, struct reader *body);

/* Serves the link, and ends the process when the container or the link ends. Call it in a fiber. */
_Noreturn void sandbox_serve(struct sandbox *sandbox, int link);

/* The host then kills every stub, since the Sentry is the first process of their pid namespace. */
_Noreturn void sandbox_exit(int code);
