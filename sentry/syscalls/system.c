/* The system's names, its memory and its randomness. */
#include "abi/linux/system.h"

#include <linux/personality.h>
#include <linux/random.h>

#include "platform/base/random.h"
#include "sentry/core/uio.h"
#include "sentry/fs/bounce.h"
#include "sentry/kernel/task.h"
#include "sentry/syscalls/handlers.h"

enum { RANDOM_CHUNK_BYTES = 4096 };

/* Linux counts its minor releases on from 2.6.60 for programs that know no later major one. */
#define OLD_STYLE_RELEASE "2.6.72-runsc-c"

int64_t sys_uname(struct task *task, uaddr to)
{
    const struct system_names *own = task->kernel->names;
    struct linux_utsname names = {.system = SYSTEM_NAME, .version = SYSTEM_VERSION};
    const char *release = task->personality & UNAME26 ? OLD_STYLE_RELEASE : SYSTEM_RELEASE;
    const char *machine = (task->personality & PER_MASK) == PER_LINUX32 ? "i686" : SYSTEM_MACHINE;
    span_copy_string(SPAN_OF(names.host), bytes_of_string(own->host));
    span_copy_string(SPAN_OF(names.release), bytes_of_string(release));
    span_copy_string(SPAN_OF(names.machine), bytes_of_string(machine));
    span_copy_string(SPAN_OF(names.domain), bytes_of_string(own->domain));
    return COPY_OUT(to, names);
}

static int set_name(struct span name, uaddr from, int length)
{
    char given[SYSTEM_NAME_BYTES] = {0};
    if (!caller_capable(CAP_SYS_ADMIN))
        return -EPERM;
    if (length < 0 || length >= SYSTEM_NAME_BYTES)
        return -EINVAL;
    TRY(copy_in(span_up_to(SPAN_OF(given), (size_t)length), from));
    span_copy(name, BYTES_OF(given));
    return 0;
}

int64_t sys_sethostname(struct task *task, uaddr from, int length)
{
    return set_name(SPAN_OF(task->kernel->names->host), from, length);
}

int64_t sys_setdomainname(struct task *task, uaddr from, int length)
{
    return set_name(SPAN_OF(task->kernel->names->domain), from, length);
}

int64_t sys_sysinfo(struct task *task, uaddr to)
{
    struct system_memory memory = system_memory(task->kernel);
    struct linux_sysinfo info = {
        .uptime = (clock_monotonic() + SECOND - 1) / SECOND,
        .total_memory = memory.total,
        .free_memory = memory.free,
        .tasks = (uint16_t)task->kernel->ids->tasks.length,
        .memory_unit = 1,
    };
    const double *averages = load_averages(task->kernel);
    for (size_t index = 0; index < LOAD_AVERAGES; index++)
        info.loads[index] = (uint64_t)(averages[index] * (1 << 16)); /* fixed point */
    return COPY_OUT(to, info);
}

int64_t sys_getrandom(struct task *task, uaddr to, size_t length, uint32_t flags)
{
    if ((flags & ~(GRND_NONBLOCK | GRND_RANDOM | GRND_INSECURE)) ||
        ((flags & GRND_RANDOM) && (flags & GRND_INSECURE)))
        return -EINVAL;
    struct uio io;
    TRY(uio_single(to, length, &io));
    uio_resume(&io, task->caller.progress.moved);
    size_t skipped = io.moved;
    uint8_t storage[RANDOM_CHUNK_BYTES];
    while (io.remaining > 0 && !(io.moved > skipped && caller_is_interrupted())) {
        struct span chunk = span_up_to(SPAN_OF(storage), io.remaining);
        random_fill(chunk);
        if (uio_put(&io, span_bytes(chunk)) != (int64_t)chunk.length)
            return moved_or_error(io.moved - skipped, -EFAULT);
        if (io.remaining > 0)
            fiber_yield();
    }
    return caller_end_transfer((int64_t)(io.moved - skipped));
}
