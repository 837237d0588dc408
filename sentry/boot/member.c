#include "sentry/boot/member.h"

#include "sentry/fs/gofer/gofer.h"
#include "sentry/kernel/services.h"
#include "sentry/net/network.h"
#include "sentry/net/uplink.h"

/* Gives its host id. A space has none until its thread has answered something. */
static int open_nursery(struct container *member)
{
    struct context *zygote = NULL;
    TRY(platform_new_space(member->sandbox->platform, &zygote));
    struct space *space = zygote->space;
    struct fpu_state ignored;
    int result = context_get_fpu(zygote, &ignored);
    if (result == 0)
        result = nursery_open(&member->nursery, zygote);
    if (result == 0)
        return space_host_id(space);
    context_release(zygote);
    space_release(space);
    return result;
}

static int share(struct container *member, struct container *peer, uint32_t shares)
{
    if (peer->kernel.closed)
        return -ESRCH;
    struct kernel *kernel = &member->kernel;
    kernel->futexes = peer->kernel.futexes;
    if (shares & CONTROL_SHARE_PROCESSES)
        kernel->ids = peer->kernel.ids;
    if (shares & CONTROL_SHARE_IPC)
        kernel_use_ipc(kernel, peer->kernel.ipc);
    if (shares & CONTROL_SHARE_NAMES)
        kernel->names = peer->kernel.names;
    if (shares & CONTROL_SHARE_NETWORK)
        kernel->network = peer->kernel.network;
    return 0;
}

int member_create(struct container *peer, struct request *request, struct container **member)
{
    uint32_t shares = read_u32(&request->body);
    bool brings_link = request->descriptor_count > 0;
    if (!reader_finished(&request->body) || (brings_link && shares & CONTROL_SHARE_NETWORK))
        return -EPROTO;
    if (brings_link && peer->sandbox->network_link < 0) /* so its filter allows no socket */
        return request_check(request, -ENETDOWN, "the sandbox was started with no network");
    struct container *made = *member = NEW(struct container);
    if (!made)
        return -ENOMEM;
    container_init(made, peer->sandbox, &made->nursery.platform);
    made->is_member = true;
    made->sandbox->members++;
    made->network_link = brings_link ? request_take_descriptor(request) : -1;
    int zygote =
        TRY(request_check(request, open_nursery(made), "cannot start the container's first stub"));
    TRY(request_check(request, share(made, peer, shares), "container not running"));
    control_add_u32(&request->result, zygote);
    return 0;
}

void member_drain(struct container *member)
{
    container_kill(member);
    while (member->requests)
        wait_on_uninterruptibly(&member->kernel.drained);
    kernel_drain(&member->kernel);
    member->first = NULL;
}

void member_release(struct container *member)
{
    member->sandbox->members--;
    nursery_close(&member->nursery);
    services_halt(&member->kernel);
    if (member->fs)
        fs_context_put(MOVE(member->fs));
    if (member->owns_network) {
        member->kernel.network->files = NULL;
        uplink_end(member->kernel.network);
    } else if (member->network_link >= 0) {
        host_close(member->network_link);
    }
    if (member->gofer)
        gofer_put(MOVE(member->gofer));
    heap_free(MOVE(member->seccomp.instructions));
}
