/* Starting the platform. */
#include "platform/systrap/systrap.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "platform/base/syscall.h"
#include "platform/nursery.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/images.h"
#include "platform/systrap/internal.h"

enum {
    LOWEST_GUEST_ADDRESS = 0x10000,
    CPUID_XSAVE = 0xd,
    FIRST_EXTENDED_FEATURE = 2,
    /* x87 to AVX-512, and APX. Protection keys and AMX need host calls that guests cannot make. */
    GUEST_FPU_FEATURES = 0xff | 1 << 19,
};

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
    .write_behind = thread_write_behind,
    .flush = thread_flush,
};

static int probe_processor(struct platform *platform)
{
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    if (!(getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE) || !__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
        !(ecx & bit_OSXSAVE))
        return -ENOTSUP;
    __asm__("xgetbv" : "=a"(eax), "=d"(edx) : "c"(0));
    platform->fpu_features = eax & GUEST_FPU_FEATURES;
    platform->fpu_bytes = offsetof(struct fpu_state, extended);
    for (unsigned feature = FIRST_EXTENDED_FEATURE; platform->fpu_features >> feature; feature++) {
        if (platform->fpu_features >> feature & 1) {
            __cpuid_count(CPUID_XSAVE, feature, eax, ebx, ecx, edx);
            platform->fpu_bytes = MAX(platform->fpu_bytes, ebx + eax);
        }
    }
    return platform->fpu_bytes <= FPU_STATE_MAX_BYTES ? 0 : -ENOTSUP;
}

/* Sealed once the Sentry has mapped it, so that no stub can ever make it writable. */
static int share_time_page(void)
{
    int fd = TRY(host_memory_file("time", PAGE_BYTES));
    int64_t page =
        TRY(HOST_SYSCALL(SYS_mmap, NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    TRY(HOST_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS,
                     F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
    time_page_publish((struct time_page *)page);
    return fd;
}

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
        .guest_range = {LOWEST_GUEST_ADDRESS, STUB_BASE},
        .vdso = {STUB_VDSO, STUB_TIME_PAGE},
        .vdso_data = {STUB_TIME_PAGE, STUB_BELLS},
        .call_entry = uaddr_make(stub_call_entry_address),
    };
    *step = "finding XSAVE and FSGSBASE in the processor";
    TRY(probe_processor(&systrap.platform));
    *step = "making the memory shared with stubs";
    int time_page_fd = TRY(share_time_page());
    int bells_fd = TRY(share_bells());
    TRY(grants_start());
    TRY(stubs_start());
    struct stub *zygote = NULL;
    TRY(stub_expect(&systrap.platform, 0, &zygote));
    TRY(nursery_open(&systrap.nursery, &zygote->first_thread->context));
    nursery_warm_up(&systrap.nursery);
    TRY(notifications_start(TRY(zygote_fork(time_page_fd, bells_fd, zygote->by_key.key, step))));
    host_close(bells_fd);
    host_close(time_page_fd);
    *platform = &systrap.platform;
    return 0;
}
