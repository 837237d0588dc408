/* Puts the kernel's parts together for a container. */
#include <signal.h>
#include <stdlib.h>

#include "platform/base/log.h"
#include "sentry/boot/mounts.h"
#include "sentry/fs/dev/dev.h"
#include "sentry/fs/gofer/gofer.h"
#include "sentry/fs/pipe/pipe.h"
#include "sentry/fs/tty/devpts.h"
#include "sentry/kernel/launch.h"
#include "sentry/net/network.h"
#include "sentry/net/uplink.h"
#include "sentry/syscalls/dispatch.h"

/* The cgroup also holds the stubs and the Gofer. The budget must run out before the host kills. */
enum { RESERVE_BYTES = 8 * 1024 * 1024, RESERVE_SHARE = 32 };

static int build_vfs(struct sandbox *sandbox)
{
    struct vfs *vfs = &sandbox->vfs;
    TRY(vfs_init(vfs));
    vfs->open_fifo = fifo_open;
    memory_devices_install(vfs, &sandbox->memory_devices);
    sandbox->terminals = terminal_driver();
    vfs_add_driver(vfs, &sandbox->terminals);
    return 0;
}

static void read_name(struct reader *body, struct span name)
{
    const char *given = control_read_string(body);
    if (given[0])
        span_copy_string(name, bytes_of_string(given));
}

void container_set_limits(struct container *container, struct reader *body)
{
    struct control_group *group = &container->kernel.group;
    uint64_t *const limits[] = {&group->memory,          &container->kernel.task_limit,
                                &group->cpu_quota,       &group->cpu_period,
                                &group->cpu_weight,      &group->processors,
                                &group->memory_and_swap, &group->memory_reservation};
    for (size_t index = 0; index < ARRAY_LENGTH(limits); index++)
        *limits[index] = read_u64(body) ?: *limits[index];
    uint64_t quota = group->cpu_quota ? group->cpu_quota / control_group_period(group) : UINT64_MAX;
    if (!container->is_member)
        sched_set_affordable_processors(MIN(quota, group->processors ?: UINT64_MAX));
    if (!group->memory)
        return;
    uint64_t limit = MIN(group->memory, container->sandbox->host_memory);
    container->budget.limit = limit;
    container->budget.reserve = MIN(RESERVE_BYTES + limit / RESERVE_SHARE, limit / 2);
}

static int read_seccomp(struct reader *body, struct bpf_program *program)
{
    program->length = control_read_count(body);
    program->instructions = NEW_ARRAY(struct linux_filter_instruction, program->length);
    if (!program->instructions)
        return -ENOMEM;
    read_into(body, span_make(program->instructions, program->length * sizeof(uint64_t)));
    return 0;
}

void container_init(struct container *container, struct sandbox *sandbox, struct platform *platform)
{
    container->sandbox = sandbox;
    container->budget.limit = sandbox->host_memory;
    container->budget.may_use_spare = caller_may_use_spare;
    container->network_link = sandbox->network_link;
    kernel_init(&container->kernel, platform);
    *container->kernel.names = (struct system_names){"sandbox", "(none)"};
}

void container_kill(struct container *container)
{
    if (!container->is_member)
        sandbox_exit(EXIT_FAILURE);
    container->kernel.closed = true;
    launch_signal_all(&container->kernel, SIGKILL);
}

static void network_lost(void *container)
{
    log_debug("the network Gofer was lost");
    container_kill(container);
}

static int ensure_network(struct container *container)
{
    struct kernel *kernel = &container->kernel;
    if (kernel->network)
        return 0;
    kernel->network = network_create();
    if (!kernel->network)
        return -ENOMEM;
    container->owns_network = true;
    return container->network_link < 0
               ? 0
               : uplink_create(kernel->network, container->network_link, network_lost, container);
}

int container_create(struct container *container, struct request *request)
{
    struct kernel *kernel = &container->kernel;
    uint32_t flags = read_u32(&request->body);
    kernel->dispatch =
        flags & CONTROL_CONTAINER_TRACE_CALLS ? syscall_dispatch_traced : syscall_dispatch;
    kernel->patch_calls = flags & CONTROL_CONTAINER_PATCH_CALLS;
    read_name(&request->body, SPAN_OF(kernel->names->host));
    read_name(&request->body, SPAN_OF(kernel->names->domain));
    container_set_limits(container, &request->body);
    TRY(read_seccomp(&request->body, &container->seccomp));

    if (!container->is_member)
        TRY(build_vfs(container->sandbox));
    kernel->vfs = &container->sandbox->vfs;
    TRY(ensure_network(container));
    container->has_overlay = flags & CONTROL_CONTAINER_OVERLAY;
    TRY(mounts_build(container, request, flags & CONTROL_CONTAINER_READ_ONLY));
    if (container->owns_network)
        kernel->network->files = container->gofer;
    kernel->residence_source = &gofer_residence_source;
    return mounts_apply_sysctls(container, request);
}
