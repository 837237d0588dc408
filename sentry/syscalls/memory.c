/* The calls that shape an address space. */
#include <linux/membarrier.h>
#include <sys/mman.h>

#include "sentry/kernel/residence.h"
#include "sentry/kernel/task.h"
#include "sentry/mm/mm.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

int64_t sys_mmap(struct task *task, uaddr address, size_t length, uint64_t protection,
                 uint64_t flags, int fd, uint64_t offset)
{
    if (!page_aligned(offset))
        return -EINVAL;
    OWNED(file) file = flags & MAP_ANONYMOUS ? NULL : fdtable_get(task->fds, fd);
    if (!file && !(flags & MAP_ANONYMOUS))
        return -EBADF;
    struct map_request request = {address, length, (int)protection, (int)flags, file, offset};
    return mm_map(task->mm, task->caller.context, &request);
}

int64_t sys_munmap(struct task *task, uaddr start, size_t length)
{
    return mm_unmap(task->mm, task->caller.context, start, length);
}

int64_t sys_mprotect(struct task *task, uaddr start, size_t length, uint64_t protection)
{
    return mm_protect(task->mm, task->caller.context, start, length, protection);
}

int64_t sys_brk(struct task *task, uaddr end)
{
    return (int64_t)mm_set_break(task->mm, task->caller.context, end);
}

int64_t sys_mremap(struct task *task, uaddr address, size_t length, size_t new_length,
                   uint64_t flags, uaddr new_address)
{
    struct remap_request request = {address, length, new_length, flags, new_address};
    return mm_remap(task->mm, task->caller.context, &request);
}

/* The one flag only says whether to fault the pages in. */
int64_t sys_remap_file_pages(struct task *task, uaddr start, size_t length, uint64_t protection,
                             uint64_t first_page, uint64_t flags)
{
    (void)flags;
    return protection ? -EINVAL
                      : mm_remap_file(task->mm, task->caller.context, start, length, first_page);
}

int64_t sys_msync(struct task *task, uaddr start, size_t length, uint32_t flags)
{
    return mm_sync(task->mm, start, length, flags);
}

int64_t sys_madvise(struct task *task, uaddr start, size_t length, int advice)
{
    return mm_advise(task->mm, task->caller.context, start, length, advice);
}

int64_t sys_mincore(struct task *task, uaddr start, size_t length, uaddr vector)
{
    struct urange range;
    if (!page_aligned(start.va))
        return -EINVAL;
    if (!urange_make(start, length, &range) || !mm_is_mapped(task->mm, range))
        return -ENOMEM;
    uint8_t resident[NINEP_PRESENT_PAGES];
    uint64_t pages = page_ceil(length) / PAGE_BYTES;
    for (uint64_t done = 0; done < pages; done += sizeof(resident)) {
        struct span part = span_up_to(SPAN_OF(resident), pages - done);
        residence_of_pages(task, uaddr_add(start, done * PAGE_BYTES), part);
        TRY(copy_out(uaddr_add(vector, done), span_bytes(part)));
    }
    return 0;
}

int64_t sys_mlock2(struct task *task, uaddr start, size_t length, uint32_t flags)
{
    if (flags & ~(uint32_t)MLOCK_ONFAULT)
        return -EINVAL;
    return mm_lock(task->mm, task->caller.context, start, length, flags ? LOCKED_ON_FAULT : LOCKED);
}

int64_t sys_mlock(struct task *task, uaddr start, size_t length)
{
    return sys_mlock2(task, start, length, 0);
}

int64_t sys_munlock(struct task *task, uaddr start, size_t length)
{
    return mm_lock(task->mm, task->caller.context, start, length, UNLOCKED);
}

int64_t sys_mlockall(struct task *task, uint32_t flags)
{
    if (!(flags & (MCL_CURRENT | MCL_FUTURE)) ||
        flags & ~(uint32_t)(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT))
        return -EINVAL;
    return mm_lock_all(task->mm, task->caller.context,
                       flags & MCL_ONFAULT ? LOCKED_ON_FAULT : LOCKED, flags & MCL_CURRENT,
                       flags & MCL_FUTURE);
}

int64_t sys_munlockall(struct task *task)
{
    return mm_lock_all(task->mm, task->caller.context, UNLOCKED, true, false);
}

static void barrier_in_every_space(struct kernel *kernel)
{
    const struct task *task = kernel_next_task(kernel, 0);
    for (int tid = 0; task; task = kernel_next_task(kernel, tid + 1)) {
        tid = task->tid;
        OWNED(mm) mm = task->mm ? mm_take(task->mm) : NULL;
        if (mm)
            space_barrier(mm_space(mm));
    }
}

/* An expedited command's registration is the next bit up. */
int64_t sys_membarrier(struct task *task, int command, uint32_t flags, int processor)
{
    enum {
        PRIVATE = MEMBARRIER_CMD_PRIVATE_EXPEDITED | MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE,
        REGISTRATIONS = (PRIVATE | MEMBARRIER_CMD_GLOBAL_EXPEDITED) << 1,
        ALL = PRIVATE | REGISTRATIONS | MEMBARRIER_CMD_GLOBAL | MEMBARRIER_CMD_GLOBAL_EXPEDITED,
    };
    (void)processor;
    if (flags || command & ~ALL || __builtin_popcount((unsigned)command) > 1)
        return -EINVAL;
    if (command == MEMBARRIER_CMD_QUERY)
        return ALL;
    uint32_t *registered = mm_barrier_registrations(task->mm);
    if (command & REGISTRATIONS)
        *registered |= (uint32_t)command >> 1;
    else if (!(command & PRIVATE))
        barrier_in_every_space(task->kernel);
    else if (*registered & (uint32_t)command)
        space_barrier(mm_space(task->mm));
    else
        return -EPERM;
    return 0;
}
