/* The tree of processes in a checkpoint. A parent comes before its children, so there is no loop.
 */
#include "sentry/kernel/task_image.h"

#include <linux/sched.h>
#include <sys/resource.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/residence.h"

#define TOTAL_TIME_MAX (NEVER / 4)

static int visit_id(struct image *image, int id)
{
    return (int)image_signed(image, id, 0, PID_LIMIT);
}

int live_task_visit(struct image *image, struct task **task)
{
    int tid = visit_id(image, *task ? (*task)->tid : 0);
    struct task *found = kernel_find_task(image->kernel, tid);
    TRY(image_require(image, !tid || (found && !task_has_exited(found)), "thread id"));
    *task = found;
    return 0;
}

static int describe_process(struct image *image, struct process **process)
{
    int pid = visit_id(image, *process ? (*process)->pid : 0);
    bool reaped = image_unsigned(image, *process && !(*process)->leader, true);
    if (!image->loading || image->error)
        return image->error;
    if (!reaped) {
        struct process *found = kernel_find_process(image->kernel, pid);
        *process = found ? process_take(found) : NULL;
        return 0;
    }
    *process = process_create(image->kernel, NULL);
    if (!*process)
        return -ENOMEM;
    (*process)->pid = pid;
    (*process)->exiting = (*process)->timers.ended = true;
    return 0;
}

DEFINE_VISIT(process, describe_process, process_take, process_put);

static int describe_reaped_task(struct image *image, int tid, struct task **task)
{
    OWNED(process) process = *task ? process_take((*task)->process) : NULL;
    OWNED(credentials) credentials = *task ? credentials_take((*task)->caller.credentials) : NULL;
    process_visit(image, &process);
    credentials_visit(image, &credentials);
    TRY(image_require(image, process && credentials, "reaped thread"));
    if (!image->loading)
        return 0;
    *task = task_create(process, credentials);
    if (!*task)
        return -ENOMEM;
    (*task)->tid = tid;
    (*task)->state = TASK_DEAD;
    return 0;
}

static int describe_task(struct image *image, struct task **task)
{
    int tid = visit_id(image, *task ? (*task)->tid : 0);
    if (image_unsigned(image, *task && (*task)->state == TASK_DEAD, true))
        return describe_reaped_task(image, tid, task);
    struct task *found = kernel_find_task(image->kernel, tid);
    if (image->loading && found)
        *task = task_take(found);
    return image->error;
}

DEFINE_VISIT(task, describe_task, task_take, task_put);

static void visit_limits(struct image *image, struct limits *limits)
{
    for (size_t index = 0; index < LINUX_RLIMIT_COUNT; index++) {
        struct linux_rlimit *limit = &limits->of[index];
        limit->hard = image_unsigned(image, limit->hard,
                                     index == RLIMIT_NOFILE ? OPEN_FILES_CEILING : UINT64_MAX);
        VISIT(image, limit->soft);
        if (image->loading)
            limit->soft = MIN(limit->soft, limit->hard);
    }
}

/* Times are added up over all processes, so they have one bound together. */
static void visit_time(struct image *image, struct cpu_time *time, int64_t *left)
{
    *left -= VISIT_WITHIN(image, time->user, 0, *left);
    *left -= VISIT_WITHIN(image, time->system, 0, *left);
}

static void visit_usage(struct image *image, struct process *process, int64_t *time_left)
{
    struct process_usage *usage = &process->usage;
    if (!image->loading)
        usage_of_process(process);
    visit_time(image, &usage->own.time, time_left);
    visit_time(image, &usage->children.time, time_left);
    VISIT(image, usage->own.peak_resident);
    VISIT(image, usage->children.peak_resident);
    if (!image->loading)
        usage->residence.peak = MAX(usage->residence.peak, residence_peak_of(process));
    VISIT(image, usage->residence.peak);
    VISIT(image, usage->borrows_space);
}

static void visit_process_fields(struct image *image, struct process *process)
{
    VISIT_WITHIN(image, process->exit_signal, 0, CSIGNAL);
    VISIT(image, process->exiting);
    VISIT_WITHIN(image, process->exit_status, 0, UINT16_MAX);
    VISIT_WITHIN(image, process->stop_signal, 0, LINUX_SIGNAL_MAX);
    VISIT(image, process->stopped);
    VISIT(image, process->stop_reportable);
    VISIT(image, process->continue_reportable);
    VISIT(image, process->unkillable);
    VISIT(image, process->shares_memory);
    VISIT(image, process->execs);
    VISIT(image, process->parent_execs);
    VISIT(image, process->is_subreaper);
    VISIT_WITHIN(image, process->oom_score_adj, -1000, 1000);
    visit_limits(image, &process->limits);
}

static void visit_scheduling(struct image *image, struct scheduling *scheduling)
{
    VISIT_WITHIN(image, scheduling->policy, SCHED_NORMAL, SCHED_IDLE);
    VISIT_WITHIN(image, scheduling->priority, 0, 99);
    VISIT_WITHIN(image, scheduling->nice, NICE_MIN, NICE_MAX);
    VISIT(image, scheduling->reset_on_fork);
    VISIT_WITHIN(image, scheduling->io_priority, 0, UINT16_MAX);
    VISIT(image, scheduling->timer_slack);
    VISIT(image, scheduling->default_timer_slack);
    for (size_t word = 0; word < PROCESSOR_WORDS; word++)
        VISIT(image, scheduling->excluded.words[word]);
}

static int visit_thread_fields(struct image *image, struct task *task)
{
    int64_t time_left = TOTAL_TIME_MAX;
    image_string(image, SPAN_OF(task->name));
    VISIT_WITHIN(image, task->start_time, 0, clock_monotonic());
    VISIT_WITHIN(image, task->exit_status, 0, UINT16_MAX);
    VISIT(image, task->over_task_limit);
    VISIT_WITHIN(image, task->parent_death_signal, 0, LINUX_SIGNAL_MAX);
    VISIT(image, task->no_new_privileges);
    VISIT(image, task->personality);
    visit_time(image, &task->usage.time, &time_left);
    visit_scheduling(image, &task->scheduling);
    return image->error;
}

/* `task` is NULL when loading. */
static int visit_thread(struct image *image, struct process *process, struct task *task)
{
    int tid = visit_id(image, task ? task->tid : 0);
    bool zombie = image_unsigned(image, task && task->state == TASK_ZOMBIE, true);
    OWNED(credentials) credentials = task ? credentials_take(task->caller.credentials) : NULL;
    credentials_visit(image, &credentials);
    TRY(image_require(image, credentials && tid, "thread"));
    if (task)
        return visit_thread_fields(image, task);

    TRY(image_require(image, !kernel_find_task(image->kernel, tid), "thread id"));
    OWNED(task) made = task_create(process, credentials);
    if (!made)
        return -ENOMEM;
    TRY(visit_thread_fields(image, made));
    TRY(task_confine_loaded(image, made, tid));
    return task_publish_loaded(made, tid, zombie);
}

static int visit_other_threads(struct image *image, struct process *process)
{
    struct list_link *link = image->loading ? NULL : process->leader->thread_link.next;
    for (size_t left = image_count(image, process->threads.length - 1, PID_LIMIT); left; left--) {
        TRY(visit_thread(image, process, LINK_OWNER(link, struct task, thread_link)));
        link = link ? link->next : NULL;
    }
    return image_require(image, process->live_threads || process->exiting, "zombie");
}

static int visit_process(struct image *image, struct process *saved, int64_t *time_left)
{
    struct id_table *ids = image->kernel->ids;
    OWNED(process) process = saved ? process_take(saved) : process_create(image->kernel, NULL);
    if (!process)
        return -ENOMEM;
    struct task *parent = process->parent_thread;
    OWNED(process_group) group = saved ? group_take(saved->group) : NULL;
    live_task_visit(image, &parent);
    process_group_visit(image, &group);
    visit_process_fields(image, process);
    visit_usage(image, process, time_left);
    TRY(image_require(image, group && (saved || !parent == !ids->init), "family"));
    TRY(visit_thread(image, process, process->leader));
    if (image->loading) {
        process_set_parent(process, parent);
        process_join_group(process, group);
        ids->init = ids->init ?: process;
    }
    return visit_other_threads(image, process);
}

static struct process *next_in_tree(const struct process *process)
{
    if (!list_is_empty(&process->children))
        return LIST_FRONT(&process->children, struct process, sibling_link);
    while (process && !process->sibling_link.next)
        process = process->parent;
    return process ? CONTAINER_OF(process->sibling_link.next, struct process, sibling_link) : NULL;
}

static int check_savable(struct image *image)
{
    const struct id_table *ids = image->kernel->ids;
    if (!ids->init)
        return image_fail(image, -ESRCH, "the container's first process has exited");
    TREE_FOR_EACH (struct process, process, &ids->processes, table_link) {
        if (!process->parent && process != ids->init)
            return image_fail(image, -EBUSY, "process %d (%s) was started by exec and still runs",
                              process->pid, process->leader->name);
    }
    return 0;
}

int tasks_visit(struct image *image)
{
    struct id_table *ids = image->kernel->ids;
    if (!image->loading)
        TRY(check_savable(image));
    VISIT_WITHIN(image, ids->last_pid, 0, PID_LIMIT);
    int64_t time_left = TOTAL_TIME_MAX;
    struct process *saved = ids->init;
    for (size_t left = image_count(image, ids->processes.length, PID_LIMIT); left; left--) {
        TRY(visit_process(image, saved, &time_left));
        saved = saved ? next_in_tree(saved) : NULL;
    }
    TRY(image_require(image, ids->init && ids->init->pid == 1 && ids->init->live_threads,
                      "first process"));
    size_t limit = image->kernel->task_limit;
    if (image->loading && limit && image->kernel->task_count > limit)
        return image_fail(image, -EAGAIN, "the image has %zu threads, and the limit is %zu",
                          image->kernel->task_count, limit);
    return 0;
}

/* A task that was loaded in part goes straight to its exit, and stops for no tracer. */
void tasks_discard(struct kernel *kernel)
{
    TREE_FOR_EACH (struct task, task, &kernel->ids->tasks, table_link) {
        task->stage = (struct stage){0};
        task->vfork_parent = task->vfork_child = NULL;
        list_remove(&task->tracing.link);
        task->tracing = (struct tracing){0};
    }
    freezer_release(kernel);
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        process_kill(process, SIGKILL);
        process_hasten_exit(process);
    }
    kernel_drain(kernel);
    for (struct process *process = NULL; (process = kernel_next_process(kernel, 0));)
        task_release(CONTAINER_OF(process->threads.last, struct task, thread_link));
    kernel->ids->init = NULL;
}
