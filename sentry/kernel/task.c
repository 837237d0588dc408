#include "sentry/kernel/task.h"

#include <linux/sched.h>
#include <sys/resource.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/services.h"
#include "sentry/vfs/fdtable.h"

struct user_tasks {
    struct tree_link link; /* keyed by the user */
    size_t count;
};

struct process *process_create(struct kernel *kernel, struct signal_handlers *handlers)
{
    AUTO_FREE struct process *process = NEW(struct process);
    if (!process)
        return NULL;
    if (handlers)
        refcount_take(&handlers->references);
    process->signals.handlers = handlers ? handlers : signal_handlers_create(NULL);
    if (!process->signals.handlers)
        return NULL;
    process->references = REFCOUNT_ONE;
    process->kernel = kernel;
    process->exit_signal = SIGCHLD;
    return MOVE(process);
}

struct process *process_take(struct process *process)
{
    refcount_take(&process->references);
    return process;
}

void process_put(struct process *process)
{
    if (!refcount_drop(&process->references))
        return;
    signal_handlers_put(process->signals.handlers);
    heap_free(process);
}

void process_set_parent(struct process *child, struct task *parent)
{
    struct process *process = parent ? parent->process : NULL;
    child->parent_thread = parent;
    if (parent)
        parent->has_been_parent = true;
    if (process == child->parent)
        return;
    child->parent = process;
    list_remove(&child->sibling_link);
    if (process)
        list_append(&process->children, &child->sibling_link);
}

static void raise_for_call(struct caller *caller, int signal)
{
    struct task *task = CONTAINER_OF(caller, struct task, caller);
    struct linux_siginfo info = siginfo_from_task(task, signal, SI_USER);
    signal_task(task, &info);
}

static uint64_t soft_limit(struct caller *caller, int resource)
{
    return CONTAINER_OF(caller, struct task, caller)->process->limits.of[resource].soft;
}

static bool has_memory_limit(struct caller *caller)
{
    uint64_t limit = CONTAINER_OF(caller, struct task, caller)->kernel->group.memory;
    return limit && limit != UINT64_MAX;
}

struct task *task_create(struct process *process, struct credentials *credentials)
{
    struct task *task = NEW(struct task);
    if (!task)
        return NULL;
    task->references = REFCOUNT_ONE;
    task->caller = (struct caller){.credentials = credentials_take(credentials),
                                   .may_use_spare = caller_may_use_spare(),
                                   .raise = raise_for_call,
                                   .limit = soft_limit,
                                   .has_memory_limit = has_memory_limit};
    task->kernel = process->kernel;
    task->process = process_take(process);
    task->start_time = clock_monotonic();
    task->signals.alternate_stack.flags = SS_DISABLE;
    return task;
}

struct task *task_current_or_null(void)
{
    struct caller *caller = caller_current();
    return caller && caller->raise == raise_for_call ? task_current() : NULL;
}

struct task *task_take(struct task *task)
{
    refcount_take(&task->references);
    return task;
}

void task_put(struct task *task)
{
    if (!refcount_drop(&task->references))
        return;
    CHECK(!task->mm && !task->fds && !task->fs);
    seccomp_filter_put(task->seccomp);
    credentials_put(task->caller.credentials);
    process_put(task->process);
    heap_free(task);
}

void task_lose_memory(void *owner)
{
    struct task *task = owner;
    task->kernel->group.host_kills += !task->process->exiting;
    process_kill(task->process, SIGKILL);
}

void task_set_memory(struct task *task, struct mm *mm, struct context *context)
{
    struct context *old_context = task->caller.context;
    OWNED(mm) old = task->mm;
    task->mm = mm;
    task->caller.context = context;
    task->caller.memory = mm ? mm_user_memory(mm) : NULL;
    if (context) {
        context->lost = task_lose_memory;
        context->owner = task;
    }
    if (old_context)
        context_release(old_context);
}

/* All go at once, since it is the memory that says who may look at the others. */
void task_drop_resources(struct task *task)
{
    OWNED(fs_context) fs = MOVE(task->fs);
    OWNED(fdtable) fds = MOVE(task->fds);
    task_set_memory(task, NULL, NULL);
}

size_t kernel_user_task_count(struct kernel *kernel, uint32_t user)
{
    struct user_tasks *tasks = TREE_FIND(&kernel->users, user, struct user_tasks, link);
    return tasks ? tasks->count : 0;
}

void task_uncount_user(struct task *task)
{
    struct user_tasks *tasks = MOVE(task->counted_in);
    if (tasks && --tasks->count == 0) {
        tree_remove(&task->kernel->users, &tasks->link);
        heap_free(tasks);
    }
}

/* Without memory the task goes uncounted, and the budget is then the tighter limit. */
static void count_user(struct task *task)
{
    uint32_t user = task->caller.credentials->user.real;
    struct user_tasks *tasks = TREE_FIND(&task->kernel->users, user, struct user_tasks, link);
    if (!tasks) {
        tasks = NEW(struct user_tasks);
        if (!tasks)
            return;
        tree_insert(&task->kernel->users, &tasks->link, user);
    }
    tasks->count++;
    task->counted_in = tasks;
}

bool task_limit_exceeded(struct task *task, size_t more)
{
    uint32_t user = task->caller.credentials->user.real;
    return user != 0 && kernel_user_task_count(task->kernel, user) + more >
                            task->process->limits.of[RLIMIT_NPROC].soft;
}

void task_recount_user(struct task *task)
{
    task_uncount_user(task);
    task->over_task_limit = task_limit_exceeded(task, 0);
    count_user(task);
}

static void link_task(struct task *task, bool leads)
{
    struct process *process = task->process;
    tree_insert(&task->kernel->ids->tasks, &task_take(task)->table_link, (uint64_t)task->tid);
    task->kernel->task_count++;
    count_user(task);
    list_append(&process->threads, &task->thread_link);
    process->live_threads++;
    process->active_threads++;
    if (leads) {
        process->pid = task->tid;
        process->leader = task;
        tree_insert(&task->kernel->ids->processes, &process->table_link, (uint64_t)task->tid);
    }
}

static int spawn_fiber(struct task *task)
{
    task->caller.fiber = fiber_spawn(task_run, task);
    if (!task->caller.fiber)
        return -ENOMEM;
    task_take(task);
    task->kernel->running_fibers++;
    return 0;
}

int task_publish(struct task *task, int tid, struct task *creator, uint64_t clone_flags)
{
    task->tid = tid;
    TRY(spawn_fiber(task));
    task->kernel->tasks_created++;
    link_task(task, !(clone_flags & CLONE_THREAD));
    int result = services_start_task(task, creator, clone_flags);
    if (result < 0) {
        task->process->live_threads--;
        task->process->active_threads--;
        task_release(task); /* its fiber finds it dead, and only ends */
    }
    return result;
}

int task_publish_loaded(struct task *task, int tid, bool zombie)
{
    task->tid = tid;
    if (!zombie)
        TRY(spawn_fiber(task));
    link_task(task, !task->process->leader);
    if (zombie) {
        task->state = TASK_ZOMBIE;
        task->futexes.abandoned = true;
        task->process->live_threads--;
        task->process->active_threads--;
    }
    task->process->timers.ended = !task->process->live_threads;
    return 0;
}

void task_start(struct task *task)
{
    task->started = true;
    task_wake(task);
}

void task_pause(struct task *task)
{
    if (task->caller.context && !task->context_lent.held)
        context_rest(task->caller.context);
    fiber_park();
}

void task_park(struct task *task, enum stage_point point)
{
    task->stage.point = point;
    task->parked = true;
    task_pause(task);
    while (task->kernel->freezer.held)
        fiber_park();
    task->parked = false;
}

void task_wake(struct task *task)
{
    task->parked = false;
    if (task->caller.fiber)
        fiber_wake(task->caller.fiber);
}

char task_state_letter(const struct task *task)
{
    static const char letters[] = {[TASK_ALIVE] = 'R',   [TASK_STOPPED] = 'T', [TASK_TRACED] = 't',
                                   [TASK_EXITING] = 'R', [TASK_ZOMBIE] = 'Z',  [TASK_DEAD] = 'X'};
    if (task->vfork_child && task->state == TASK_ALIVE)
        return 'D';
    bool asleep = task->state == TASK_ALIVE && task->caller.sleeping && !task->caller.interrupted;
    return asleep ? 'S' : letters[task->state];
}

int task_tracer_id(const struct task *task)
{
    return task->tracing.tracer ? task->tracing.tracer->tid : 0;
}

static bool has_only_id(const struct identity *identity, uint32_t id)
{
    return identity->real == id && identity->effective == id && identity->saved == id;
}

bool task_may_access(const struct task *target, enum access_identity identity)
{
    const struct task *task = task_current_or_null();
    const struct credentials *ours = credentials_current();
    const struct credentials *theirs = target->caller.credentials;
    if ((task && task->process == target->process) || credentials_capable(ours, CAP_SYS_PTRACE))
        return true;
    bool real = identity == ACCESS_BY_REAL_IDS;
    uint64_t capabilities = real ? ours->capabilities.permitted : ours->capabilities.effective;
    return has_only_id(&theirs->user, real ? ours->user.real : ours->user.filesystem) &&
           has_only_id(&theirs->group, real ? ours->group.real : ours->group.filesystem) &&
           !(theirs->capabilities.permitted & ~capabilities) &&
           (!target->mm || mm_layout(target->mm)->dumpable == DUMPABLE_BY_USER);
}
