#include "sentry/kernel/freezer.h"

#include <sys/syscall.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"

#define PATIENCE (20 * SECOND)
#define FIRST_ATTEMPT (250 * MILLISECOND)
#define LOOK_PERIOD_MIN (10 * MICROSECOND)
#define LOOK_PERIOD_MAX (10 * MILLISECOND)

struct kept_signal {
    struct list_link link;
    struct process *process; /* nothing is reaped during a hold */
    struct task *task;
    struct linux_siginfo info;
};

typedef bool task_test(const struct task *task);

static bool is_parked(const struct task *task)
{
    return task->parked || task->state >= TASK_ZOMBIE;
}

static bool is_still(const struct task *task)
{
    return is_parked(task) || task->caller.sleeping;
}

/* One that sleeps is left in its wait, and stops once its call has ended. */
static void ask_to_stop(struct task *task)
{
    task->caller.freezing = true;
    if (!task->caller.sleeping)
        caller_interrupt(&task->caller);
}

static void ask_all_to_stop(struct kernel *kernel)
{
    kernel->freezer.frozen = true;
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->kernel == kernel && !task_has_exited(task))
            ask_to_stop(task);
    }
}

static void let_all_go(struct kernel *kernel)
{
    kernel->freezer.frozen = false;
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->kernel != kernel)
            continue;
        if (task->caller.sleeping && !task->caller.interrupted)
            task->caller.freezing = false;
        else
            task_wake(task);
    }
}

void freezer_freeze(struct kernel *kernel)
{
    kernel->freezer.paused = true;
    ask_all_to_stop(kernel);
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
    kernel->freezer.paused = false;
    let_all_go(kernel);
}

/* It looks again and again, so that sleeping and parking need tell nobody. */
static bool await_task(const struct task *task, task_test *test, int64_t deadline)
{
    if (!test(task))
        fiber_yield();
    for (int64_t period = LOOK_PERIOD_MIN; !test(task); period = MIN(period * 2, LOOK_PERIOD_MAX)) {
        if (clock_monotonic() >= deadline)
            return false;
        wait_sleep(clock_deadline_after(period));
    }
    return true;
}

/* Returns at a moment when every task passes the test, or else says which does not. */
static int await_all(struct kernel *kernel, task_test *test, int64_t deadline, struct text *error)
{
    for (bool waited = true; waited;) {
        waited = false;
        struct task *next = NULL;
        for (int tid = 0; (next = kernel_next_task(kernel, tid + 1));) {
            tid = next->tid;
            if (next->kernel != kernel || test(next))
                continue;
            OWNED(task) task = task_take(next);
            waited = true;
            if (await_task(task, test, deadline))
                continue;
            text_printf(error, "thread %d (%s) did not stop within %d seconds", task->tid,
                        task->name, (int)(PATIENCE / SECOND));
            return -ETIMEDOUT;
        }
    }
    return 0;
}

/* Sleepers leave their waits last, so that nothing which runs can miss them there. */
static int park_all(struct kernel *kernel, int64_t deadline, struct text *error)
{
    ask_all_to_stop(kernel);
    TRY(await_all(kernel, is_still, deadline, error));
    kernel->freezer.unwinding = true;
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->kernel == kernel && task->caller.sleeping)
            caller_interrupt(&task->caller);
    }
    int result = await_all(kernel, is_parked, deadline, error);
    kernel->freezer.unwinding = false;
    return result;
}

/* All run between attempts, since one may need another: an exec, say, the tracer of a thread. */
int freezer_quiesce(struct kernel *kernel, struct text *error)
{
    int64_t end = clock_deadline_after(PATIENCE);
    for (int64_t allowed = FIRST_ATTEMPT;; allowed *= 2) {
        text_free(error);
        if (park_all(kernel, MIN(clock_deadline_after(allowed), end), error) == 0)
            break;
        freezer_resume(kernel);
        if (clock_monotonic() >= end)
            return -ETIMEDOUT;
        wait_sleep(clock_deadline_after(LOOK_PERIOD_MAX));
    }
    freezer_hold(kernel);
    return 0;
}

void freezer_hold(struct kernel *kernel)
{
    kernel->freezer.frozen = kernel->freezer.held = true;
}

int freezer_keep_signal(struct process *process, struct task *task,
                        const struct linux_siginfo *info)
{
    if (!process->leader || (task && task->state == TASK_DEAD))
        return 0;
    struct kept_signal *kept = NEW(struct kept_signal);
    if (!kept)
        return -EAGAIN;
    *kept = (struct kept_signal){.process = process, .task = task, .info = *info};
    list_append(&process->kernel->freezer.signals, &kept->link);
    return 0;
}

void freezer_release(struct kernel *kernel)
{
    struct freezer *freezer = &kernel->freezer;
    freezer->held = false;
    while (!list_is_empty(&freezer->signals)) {
        AUTO_FREE struct kept_signal *kept = LIST_POP(&freezer->signals, struct kept_signal, link);
        if (kept->task)
            signal_task(kept->task, &kept->info);
        else if (kept->info.signal == SIGSTOP && kept->info.code == SI_USER) /* no guest ran */
            signal_from_outside(kept->process, SIGSTOP);
        else
            signal_process(kept->process, &kept->info);
    }
    while (!list_is_empty(&freezer->timers))
        clock_timer_check(LIST_POP(&freezer->timers, struct clock_timer, overdue_link));
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->process->kill_is_kept)
            process_kill(task->process, SIGKILL);
        if (task->kernel == kernel && task->state != TASK_ZOMBIE)
            task_wake(task);
    }
}

/* One at a time and in their old order, so that each queue of waiters is as it was. */
static void repeat_calls(struct kernel *kernel)
{
    struct tree unwound = {0};
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        if (task->kernel == kernel && task->stage.point == STAGE_UNWOUND && !task_has_exited(task))
            tree_insert(&unwound, &task_take(task)->turn_link, task->caller.slept_at ?: UINT64_MAX);
    }
    int64_t deadline = clock_deadline_after(PATIENCE);
    while (unwound.length) {
        OWNED(task) task = TREE_FIRST(&unwound, struct task, turn_link);
        tree_remove(&unwound, &task->turn_link);
        task->caller.slept_at = 0; /* it may be from another host's counter */
        task->has_turn = true;
        task_wake(task);
        await_task(task, is_still, deadline);
        task->has_turn = false;
        ask_to_stop(task);
    }
}

void freezer_resume(struct kernel *kernel)
{
    freezer_release(kernel);
    repeat_calls(kernel);
    if (!kernel->freezer.paused)
        let_all_go(kernel);
}

static void wait_at(struct task *task, enum stage_point point)
{
    copy_synchronize();
    while (task->kernel->freezer.frozen && !task->killed && !task->has_turn)
        task_park(task, point);
    task->has_turn = task->caller.freezing = false;
    task->stage.point = STAGE_BETWEEN_CALLS;
    task_update_interrupted(task);
}

void freezer_await_thaw(struct task *task)
{
    wait_at(task, STAGE_BETWEEN_CALLS);
}

/* Notes in the stage how to go on, if the call is to be run again. */
static bool was_unwound(struct task *task, int64_t result)
{
    task->caller.cut_short = false;
    if (!task->caller.freezing || task->killed || task_registers(task)->orig_rax == NOT_A_SYSCALL ||
        (result != -EINTR && !result_asks_for_restart(result)))
        return false;
    task->stage.value = result;
    return true;
}

static int64_t dispatch_again(struct task *task)
{
    if (task->signals.has_saved) {
        task->signals.has_saved = false;
        signal_set_mask(task, task->signals.saved);
    }
    if (task->stage.value != -ERESTART_RESTARTBLOCK)
        return task->kernel->dispatch(task);
    uint64_t number = task_registers(task)->orig_rax;
    task_registers(task)->orig_rax = SYS_restart_syscall;
    int64_t result = task->kernel->dispatch(task);
    task_registers(task)->orig_rax = number;
    return result;
}

/* Adds what the earlier runs of the call had moved. */
static int64_t total_of(struct task *task, int64_t result)
{
    uint64_t moved = task->caller.progress.moved;
    task->caller.progress = (struct call_progress){0};
    task->caller.slept_at = 0;
    if (task->kernel->freezer.frozen)
        task->caller.freezing = task->caller.interrupted = true;
    return moved ? (int64_t)(moved + (uint64_t)MAX(result, INT64_C(0))) : result;
}

int64_t freezer_repeat_call(struct task *task)
{
    int64_t result = 0;
    do {
        wait_at(task, STAGE_UNWOUND);
        result = task->killed ? -EINTR : dispatch_again(task);
    } while (was_unwound(task, result));
    return total_of(task, result);
}

int64_t freezer_finish_call(struct task *task, int64_t result)
{
    return was_unwound(task, result) ? freezer_repeat_call(task) : total_of(task, result);
}
