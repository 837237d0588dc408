#include "platform/stubs/common.h"

#include <asm/hwcap2.h>
#include <cpuid.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/rseq.h>
#include <sys/signalfd.h>
#include <sys/uio.h>

#include "platform/base/syscall.h"
#include "platform/sched/clock.h"
#include "platform/sched/sched.h"
#include "platform/sched/time_page.h"
#include "platform/systrap/images.h"
#include "platform/systrap/layout.h"

/* Below this the host's ticks are too coarse to tell user from system time. */
#define TIME_SPLIT_MIN (4 * MILLISECOND)

enum {
    LOWEST_GUEST_ADDRESS = 0x10000,
    CPUID_XSAVE = 0xd,
    FIRST_EXTENDED_FEATURE = 2,
    /* x87 to AVX-512, and APX. Protection keys and AMX need host calls that guests cannot make. */
    GUEST_FPU_FEATURES = 0xff | 1 << 19,
    SA_RESTORER = 0x04000000,
};

_Static_assert(STUB_BASE >= 0x7ffbffc00000 && STUB_VDSO == 0x7ffbffc04000 &&
                   STUB_TIME_PAGE == 0x7ffbffc05000,
               "checkpoints have memory up to the first, and a vDSO that reads the last");

enum cpu_clock { CPU_CLOCK_TICKED, CPU_CLOCK_TICKED_USER, CPU_CLOCK_EXACT };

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

int stubs_describe(struct platform *platform, const char **step)
{
    platform->guest_range = (struct urange){LOWEST_GUEST_ADDRESS, STUB_BASE};
    platform->vdso = (struct urange){STUB_VDSO, STUB_TIME_PAGE};
    platform->vdso_data = (struct urange){STUB_TIME_PAGE, STUB_TIME_PAGE + PAGE_BYTES};
    *step = "finding XSAVE and FSGSBASE in the processor";
    return probe_processor(platform);
}

int stubs_share_time_page(void)
{
    int fd = TRY(host_memory_file("time", PAGE_BYTES));
    int64_t page =
        TRY(HOST_SYSCALL(SYS_mmap, NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    TRY(HOST_SYSCALL(SYS_fcntl, fd, F_ADD_SEALS,
                     F_SEAL_FUTURE_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL));
    time_page_publish((struct time_page *)page);
    return fd;
}

int stubs_listen_for_children(void)
{
    uint64_t mask = UINT64_C(1) << (SIGCHLD - 1);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return -errno;
    TRY((int)HOST_SYSCALL(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof(mask)));
    return (int)HOST_SYSCALL(SYS_signalfd4, -1, &mask, sizeof(mask), SFD_NONBLOCK | SFD_CLOEXEC);
}

struct host_call stub_call_for(const struct platform *platform, const struct memory_change *change,
                               int slot)
{
    CHECK(urange_contains(platform->guest_range, change->range) ||
          (change->action == MEMORY_MAP && urange_contains(platform->vdso, change->range)));
    uint64_t start = change->range.start;
    uint64_t length = urange_length(change->range);
    uint64_t flags = (uint32_t)change->flags;
    uint64_t protection = (uint32_t)change->protection;
    switch (change->action) {
    case MEMORY_MAP:
        flags |= MAP_FIXED | (change->file ? 0 : MAP_ANONYMOUS);
        return (struct host_call){SYS_mmap,
                                  {start, length, protection, flags, slot, change->offset}};
    case MEMORY_UNMAP:
        return (struct host_call){SYS_munmap, {start, length}};
    case MEMORY_PROTECT:
        return (struct host_call){SYS_mprotect, {start, length, protection}};
    case MEMORY_MOVE:
        CHECK(urange_contains(platform->guest_range, change->target));
        if (change->target.start != start)
            flags |= MREMAP_MAYMOVE | MREMAP_FIXED;
        return (struct host_call){SYS_mremap,
                                  {start, length, urange_length(change->target), flags,
                                   flags ? change->target.start : 0}};
    default:
        return (struct host_call){SYS_madvise, {start, length, flags}};
    }
}

int64_t stub_copy_memory(int pid, int64_t number, struct span own, uaddr address, uint64_t limit)
{
    if (address.va >= limit)
        return -EFAULT;
    struct iovec local = {own.data, MIN(own.length, limit - address.va)};
    struct iovec remote = {(void *)address.va, local.iov_len};
    int64_t moved = HOST_CALL(HOST_BRIEF, HOST_SYSCALL(number, pid, &local, 1, &remote, 1, 0));
    return moved > 0 ? moved : -EFAULT;
}

static int64_t read_cpu_clock(int pid, enum cpu_clock kind)
{
    struct timespec time = {0};
    HOST_SYSCALL(SYS_clock_gettime, (int)(~(uint32_t)pid << 3 | kind), &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

/* The exact total is shared out as the host's ticks are. */
void stub_measure_time(int pid, struct cpu_time *time)
{
    int64_t total = read_cpu_clock(pid, CPU_CLOCK_EXACT);
    if (total <= time->user + time->system)
        return;
    int64_t ticked = total >= TIME_SPLIT_MIN ? read_cpu_clock(pid, CPU_CLOCK_TICKED) : 0;
    int64_t user = ticked ? MIN(read_cpu_clock(pid, CPU_CLOCK_TICKED_USER), ticked) : 0;
    int64_t system = ticked ? (int64_t)((__int128)total * (ticked - user) / ticked) : 0;
    time->system = MIN(MAX(system, time->system), total - time->user);
    time->user = total - time->system;
}

int64_t zygote_map_fixed_parts(struct bytes code, int time_page_fd)
{
    TRY(HOST_SYSCALL(SYS_mmap, STUB_BASE, STUB_TIME_PAGE - STUB_BASE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    span_copy(span_make((void *)STUB_BASE, STUB_CODE_BYTES), code);
    span_copy(span_make((void *)STUB_VDSO, STUB_VDSO_BYTES), vdso_image);
    return HOST_SYSCALL(SYS_mmap, STUB_TIME_PAGE, PAGE_BYTES, PROT_READ,
                        MAP_SHARED | MAP_FIXED_NOREPLACE, time_page_fd, 0);
}

int64_t zygote_catch_signals(uint64_t handler, uint64_t restorer, uint64_t flags, int more)
{
    const int signals[] = {SIGSYS, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, more ?: SIGTRAP};
    struct {
        uint64_t handler, flags, restorer, mask;
    } action = {handler, flags | SA_SIGINFO | SA_NODEFER | SA_RESTORER, restorer, 0};
    for (size_t index = 0; index < ARRAY_LENGTH(signals); index++)
        TRY(HOST_SYSCALL(SYS_rt_sigaction, signals[index], &action, NULL, sizeof(action.mask)));
    return HOST_SYSCALL(SYS_rt_sigprocmask, SIG_SETMASK, &action.mask, NULL, sizeof(action.mask));
}

/* The host would go on writing to the C library's area, which will be guest memory. */
static int64_t unregister_rseq(void)
{
    if (!__rseq_size)
        return 0;
    char *area = (char *)__builtin_thread_pointer() + __rseq_offset;
    return HOST_SYSCALL(SYS_rseq, area, sizeof(struct rseq), RSEQ_FLAG_UNREGISTER, RSEQ_SIG);
}

/*
 * The host returns from a fast 32-bit call to where it last saw its vDSO, mapped or not, which
 * would tell a guest where the Sentry's libraries are. Only a move of its whole length succeeds.
 */
static void move_host_vdso(void)
{
    enum { VDSO_BYTES_MAX = 16 * PAGE_BYTES };
    uint64_t vdso = getauxval(AT_SYSINFO_EHDR);
    for (uint64_t bytes = PAGE_BYTES; vdso && bytes <= VDSO_BYTES_MAX; bytes += PAGE_BYTES) {
        if (HOST_SYSCALL(SYS_mremap, vdso, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED,
                         STUB_FIXED_END) >= 0)
            return;
    }
}

int64_t zygote_settle(void)
{
    move_host_vdso();
    TRY(HOST_SYSCALL(SYS_mprotect, STUB_BASE, STUB_TIME_PAGE - STUB_BASE, PROT_READ | PROT_EXEC));
    TRY(unregister_rseq());
    TRY(HOST_SYSCALL(SYS_prctl, PR_SET_NAME, "runsc-c-guest"));
    TRY(HOST_SYSCALL(SYS_prctl, PR_SET_DUMPABLE, 1)); /* or the Sentry could not read it */
    return HOST_SYSCALL(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1);
}
