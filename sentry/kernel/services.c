#include "sentry/kernel/services.h"

#include <sched.h>

#include "sentry/core/image.h"
#include "sentry/kernel/messages.h"
#include "sentry/kernel/segments.h"
#include "sentry/kernel/semaphores.h"
#include "sentry/kernel/task.h"
#include "sentry/vfs/mount.h"

int services_start_task(struct task *child, struct task *parent, uint64_t clone_flags)
{
    struct process *process = child->process;
    if (clone_flags & CLONE_SYSVSEM)
        TRY(semaphore_undo_share(parent, child));
    if (parent)
        child->scheduling = scheduling_inherit(&parent->scheduling);
    if (clone_flags & CLONE_THREAD)
        return 0;
    if (parent)
        process->limits = parent->process->limits;
    process->usage.borrows_space = clone_flags & CLONE_VM;
    timers_apply_processor_limit(process);
    return 0;
}

void services_exec(struct task *task)
{
    futex_abandon(task);
    usage_leave_space(task, true);
    timers_delete_posix(task->process);
}

void services_exit_task(struct task *task, bool last)
{
    futex_abandon(task);
    semaphore_undo_leave(task);
    usage_leave_space(task, last);
    if (last)
        timers_end(task->process);
}

void services_halt(struct kernel *kernel)
{
    list_remove(&kernel->ipc_link);
    if (!list_is_empty(&kernel->ipc->kernels))
        return;
    ipc_remove_all(&kernel->ipc->semaphores, semaphore_set_remove);
    ipc_remove_all(&kernel->ipc->messages, message_queue_remove);
    ipc_remove_all(&kernel->ipc->segments, segment_remove);
    if (kernel->ipc->mqueues)
        fs_context_put(MOVE(kernel->ipc->mqueues));
}

int ipc_visit(struct image *image)
{
    struct ipc *ipc = image->kernel->ipc;
    TRY(ipc_registry_visit(image, &ipc->semaphores, semaphore_set_visit));
    TRY(ipc_registry_visit(image, &ipc->messages, message_queue_visit));
    return segments_visit(image);
}
