/* Starting the platform. */
#include "platform/systrap/systrap.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "platform/base/syscall.h"
#include "platform/nursery.h"
#include "platform/systrap/images.h"
#include "platform/systrap/internal.h"

static struct {
    struct platform platform;
    struct nursery nursery;
} systrap;

static int new_space(struct platform *platform, struct context **first)
{
    (void)platform;
    return platform_new_space(&systrap.nursery.platform, first);
}

static int fork_space(struct context *context, struct context **child)
{
    struct stub *stub = NULL;
    TRY(stub_fork(thread_of(context), &stub));
    *child = &stub->first_thread->context;
    return 0;
}

static int host_id(struct space *space)
{
    const struct stub *stub = stub_of(space);
    return stub->state == STUB_READY ? stub->pid : 0;
}

static const struct platform_operations operations = {
    .new_space = new_space,
    .release_space = stub_release,
    .read_space = stub_read,
    .write_space = stub_write,
    .space_time = stub_time,
    .host_id = host_id,
    .barrier = stub_barrier,
    .fork = fork_space,
    .new_thread = thread_add,
    .release = thread_release,
    .run = thread_run,
    .interrupt = thread_interrupt,
    .doom = thread_doom,
    .rest = thread_rest,
    .running_time = thread_running_time,
    .get_fpu = thread_get_fpu,
    .set_fpu = thread_set_fpu,
    .change_memory = thread_change_memory,
    .compare_exchange = thread_compare_exchange,
    .read_ahead = thread_read_ahead,
    .room_behind = thread_room_behind,
    .write_behind = thread_write_behind,
    .flush = thread_flush,
};

static int share_bells(void)
{
    int fd = TRY(host_memory_file("bells", STUB_BELLS_BYTES));
    TRY(HOST_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
    doorbell_start((struct bells *)TRY(
        HOST_SYSCALL(SYS_mmap, NULL, STUB_BELLS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)));
    return fd;
}

int systrap_start(struct platform **platform, const char **step)
{
    systrap.platform = (struct platform){
        .operations = &operations,
        .call_entry = uaddr_make(stub_call_entry_address),
    };
    TRY(stubs_describe(&systrap.platform, step));
    *step = "making the memory shared with stubs";
    int time_page_fd = TRY(stubs_share_time_page());
    int bells_fd = TRY(share_bells());
    TRY(grants_start());
    TRY(stubs_start());
    struct stub *zygote = NULL;
    TRY(stub_expect(&systrap.platform, 0, &zygote));
    context_reset_fpu(&zygote->first_thread->context); /* it has the Sentry's data */
    TRY(nursery_open(&systrap.nursery, &zygote->first_thread->context));
    nursery_warm_up(&systrap.nursery);
    TRY(notifications_start(TRY(zygote_fork(time_page_fd, bells_fd, zygote->by_key.key, step))));
    host_close(bells_fd);
    host_close(time_page_fd);
    *platform = &systrap.platform;
    return 0;
}
