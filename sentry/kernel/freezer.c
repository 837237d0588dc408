#include "sentry/kernel/freezer.h"

#include "sentry/kernel/lifecycle.h"

/* Each task waits where it would take a signal, and its call restarts afterwards. */
void freezer_freeze(struct kernel *kernel)
{
    kernel->frozen = true;
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->kernel == kernel && !task_has_exited(task))
            caller_interrupt(&task->caller);
    }
    struct task *task = NULL;
    for (int tid = 0; (task = kernel_next_task(kernel, tid + 1));) {
        tid = task->tid;
        OWNED(mm) mm = task->kernel == kernel && task->mm ? mm_take(task->mm) : NULL;
        if (mm)
            space_barrier(mm_space(mm));
    }
}

void freezer_thaw(struct kernel *kernel)
{
    kernel->frozen = false;
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->kernel == kernel)
            task_wake(task);
    }
}
