/* What threads hold, in a checkpoint, and the stage from which each goes on. */
#include <linux/ptrace.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/launch.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/residence.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/semaphores.h"
#include "sentry/kernel/task_image.h"
#include "sentry/vfs/file_image.h"

static int visit_memory(struct image *image, struct task *task)
{
    struct mm *mm = task->mm;
    struct context *context = task->caller.context;
    TRY(memory_visit(image, &mm, &context));
    if (image->loading)
        task_set_memory(task, mm, context);
    TRY(registers_visit(image, task));
    image_address(image, &task->clear_child_tid);
    image_address(image, &task->futexes.robust_list);
    return image->error;
}

static int visit_files(struct image *image, struct task *task)
{
    fdtable_visit(image, &task->fds);
    fs_context_visit(image, &task->fs);
    return image_require(image, task->fds && task->fs, "thread's files");
}

static void visit_restart(struct image *image, struct restart *restart)
{
    switch (VISIT_WITHIN(image, restart->kind, RESTART_NOTHING, RESTART_POLL)) {
    case RESTART_NOTHING:
        break;
    case RESTART_SLEEP:
        VISIT(image, restart->sleep.clock);
        VISIT_WITHIN(image, restart->sleep.deadline, 0, NEVER);
        image_address(image, &restart->sleep.remaining);
        break;
    case RESTART_FUTEX:
        image_address(image, &restart->futex.address);
        VISIT(image, restart->futex.value);
        VISIT(image, restart->futex.bitset);
        VISIT(image, restart->futex.shared);
        VISIT_WITHIN(image, restart->futex.deadline, 0, NEVER);
        break;
    case RESTART_POLL:
        image_address(image, &restart->poll.descriptors);
        VISIT(image, restart->poll.count);
        VISIT_WITHIN(image, restart->poll.deadline, 0, NEVER);
        break;
    }
}

static int visit_vfork_child(struct image *image, struct task *task)
{
    struct task *child = task->vfork_child;
    TRY(live_task_visit(image, &child));
    if (!image->loading || !child)
        return 0;
    TRY(image_require(image, child != task && !child->vfork_parent, "vfork child"));
    task->vfork_child = child;
    child->vfork_parent = task;
    return 0;
}

static int visit_stage_details(struct image *image, struct task *task)
{
    struct stage *stage = &task->stage;
    switch (stage->point) {
    case STAGE_UNWOUND:
        VISIT_WITHIN(image, stage->value, -ERESTART_RESTARTBLOCK, -EINTR);
        VISIT_WITHIN(image, task->caller.progress.moved, 0, INT32_MAX);
        VISIT_WITHIN(image, task->caller.progress.partly, 0, INT32_MAX);
        VISIT_WITHIN(image, task->caller.progress.deadline, 0, NEVER);
        VISIT(image, task->caller.progress.in_second_wait);
        VISIT(image, task->caller.slept_at);
        return image_require(image, task->state == TASK_ALIVE, "stage");
    case STAGE_VFORK:
        VISIT_WITHIN(image, stage->value, 1, PID_LIMIT);
        TRY(visit_vfork_child(image, task));
        return image_require(image, task->state != TASK_STOPPED, "stage");
    case STAGE_BETWEEN_CALLS:
        return image->error;
    default:
        if (stage->point == STAGE_CALL_DONE) /* elsewhere it is left from an earlier stage */
            VISIT_WITHIN(image, stage->value, 0, PID_LIMIT);
        VISIT(image, stage->foreign_call);
        return image_require(image, task->state == TASK_TRACED, "stage");
    }
}

static int visit_stage(struct image *image, struct task *task)
{
    VISIT_WITHIN(image, task->state, TASK_ALIVE, TASK_TRACED);
    VISIT(image, task->stop_pending);
    VISIT_WITHIN(image, task->stage.point, STAGE_BETWEEN_CALLS, STAGE_EXIT);
    if (image->loading) {
        task->process->threads_to_stop += task->stop_pending;
        task->stage.awaits_tracer = task->state == TASK_TRACED;
        task->killed = task->stage.point == STAGE_EXIT;
        task->started = task->caller.interrupted = task->caller.freezing = true;
    }
    visit_restart(image, &task->restart);
    TRY(visit_stage_details(image, task));
    return image_require(image, task->killed || !task->process->exiting, "exiting thread");
}

static int visit_tracing(struct image *image, struct tracing *tracing)
{
    VISIT_WITHIN(image, tracing->options, 0, PTRACE_O_MASK);
    VISIT(image, tracing->seized);
    VISIT(image, tracing->privileged);
    VISIT_WITHIN(image, tracing->resumption, RESUME_FREELY, RESUME_EMULATING);
    VISIT(image, tracing->stepping);
    VISIT(image, tracing->trap_pending);
    VISIT_WITHIN(image, tracing->report, 0, UINT16_MAX);
    VISIT_ABI(image, tracing->info);
    VISIT(image, tracing->has_info);
    VISIT(image, tracing->message);
    VISIT(image, tracing->listening);
    VISIT_WITHIN(image, tracing->resume_signal, 0, LINUX_SIGNAL_MAX);
    return image->error;
}

static int visit_tracees(struct image *image, struct process *process)
{
    struct list_link *link = image->loading ? NULL : process->tracees.first;
    for (size_t left = image_count(image, process->tracees.length, PID_LIMIT); left; left--) {
        OWNED(task) tracee = link ? task_take(CONTAINER_OF(link, struct task, tracing.link)) : NULL;
        struct task *tracer = tracee ? tracee->tracing.tracer : NULL;
        link = link ? link->next : NULL;
        task_visit(image, &tracee);
        live_task_visit(image, &tracer);
        TRY(image_require(image,
                          tracee && tracee->state != TASK_DEAD && tracer &&
                              tracer->process == process && tracee->process != process &&
                              !tracee->tracing.tracer == image->loading,
                          "tracee"));
        if (image->loading) {
            tracee->tracing.tracer = tracer;
            list_append(&process->tracees, &tracee->tracing.link);
        }
        TRY(visit_tracing(image, &tracee->tracing));
    }
    return image->error;
}

static int visit_thread(struct image *image, struct task *task, struct seccomp_filter *profile)
{
    TRY(task_signals_visit(image, task));
    if (image->loading) /* an earlier SIGCONT would have gone when the stop was sent */
        task->tracing.was_continued = signals_pending(task) & SIGNAL_BIT(SIGCONT);
    if (task->state != TASK_ZOMBIE) {
        TRY(visit_stage(image, task));
        TRY(visit_memory(image, task));
        TRY(visit_files(image, task));
        TRY(seccomp_visit(image, task, profile));
        TRY(semaphore_undo_visit(image, &task->semaphore_undo));
    }
    bool needs_tracer =
        task->state == TASK_TRACED || (task->state == TASK_ZOMBIE && task != task->process->leader);
    return image_require(image, task->tracing.tracer || !needs_tracer, "thread's state");
}

int tasks_visit_resources(struct image *image)
{
    struct kernel *kernel = image->kernel;
    OWNED(seccomp_filter) profile = NULL;
    if (image->loading && image->launch && image->launch->seccomp.length)
        TRY(image_check(image, seccomp_make_profile(&image->launch->seccomp, &profile),
                        "cannot install the seccomp filter"));
    /* The freezer holds these trees still, so the walks may block. */
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        if (process->live_threads)
            TRY(timers_visit(image, process));
        TRY(process_signals_visit(image, process));
        TRY(visit_tracees(image, process));
    }
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link)
        TRY(visit_thread(image, task, profile));
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->caller.context)
            context_rest(task->caller.context);
    }
    return 0;
}
