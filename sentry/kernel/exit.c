/* How tasks end, and who hears of it. */
#include <linux/ptrace.h>
#include <poll.h>
#include <sys/wait.h>

#include "sentry/core/usercopy.h"
#include "sentry/kernel/core_dump.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/services.h"

void task_kill(struct task *task, int status)
{
    /* One that has begun to exit still has its thread mark robust futexes. */
    if (task->process->exiting && task->caller.context)
        context_doom(task->caller.context);
    if (task_has_exited(task))
        return;
    if (!task->killed)
        task->exit_status = status;
    task->killed = true;
    task->state = TASK_ALIVE;
    caller_interrupt(&task->caller);
    if (task != task_current_or_null())
        task_wake(task);
}

static void kill_threads(struct process *process, const struct task *spared, int status)
{
    LIST_FOR_EACH (struct task, thread, &process->threads, thread_link) {
        if (thread != spared)
            task_kill(thread, status);
    }
}

void process_mark_exiting(struct process *process, int status)
{
    process->exiting = true;
    process->exit_status = status;
    process->stop_signal = 0;
    process->stopped = process->stop_reportable = process->continue_reportable = false;
}

void process_kill(struct process *process, int status)
{
    process->kill_is_kept = process->kernel->freezer.held;
    if (process->exiting || process->kill_is_kept)
        return;
    process_mark_exiting(process, status);
    kill_threads(process, NULL, status);
}

void process_hasten_exit(struct process *process)
{
    kill_threads(process, NULL, SIGKILL);
}

bool task_end_other_threads(struct task *task)
{
    struct process *process = task->process;
    if (process->live_threads > 1 && !task->killed) {
        process->ending = task;
        kill_threads(process, task, 0);
        while (process->live_threads > 1 && !task->killed)
            task_pause(task);
        process->ending = NULL;
    }
    return !task->killed;
}

void task_leave_memory(struct task *task)
{
    const struct process *process = task->process;
    uaddr word = task->clear_child_tid;
    task->clear_child_tid = uaddr_make(0);
    bool watched = process->shares_memory || (process->live_threads > 1 && !process->exiting);
    if (watched && !uaddr_is_null(word)) {
        int zero = 0;
        COPY_OUT(word, zero);
        copy_synchronize();
        futex_wake(task, word, true, 1, FUTEX_ANY_BIT);
    }
    if (task->vfork_parent) {
        task->vfork_parent->vfork_child = NULL;
        task_wake(MOVE(task->vfork_parent));
    }
}

void siginfo_set_exit(struct linux_siginfo *info, int status)
{
    if (WIFEXITED(status)) {
        info->code = CLD_EXITED;
        info->child.status = WEXITSTATUS(status);
    } else {
        info->code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
        info->child.status = WTERMSIG(status);
    }
}

/* Processor times cost a host call, so only a signal that someone can look at has them. */
static void signal_about_child(struct task *parent, struct task *child, struct linux_siginfo info)
{
    const struct linux_sigaction *action = signal_action(parent->process, info.signal);
    info.child.pid = child->tid;
    info.child.uid = child->caller.credentials->user.real;
    if (action->flags & SA_SIGINFO ||
        (parent->signals.blocked | parent->process->leader->signals.blocked) &
            SIGNAL_BIT(info.signal)) {
        struct cpu_time time = usage_of_process(child->process).time;
        info.child.user_ticks = nanoseconds_to_ticks(time.user);
        info.child.system_ticks = nanoseconds_to_ticks(time.system);
    }
    signal_process_of(parent, &info);
}

void notify_of_stop(struct task *parent, struct task *child, int code, int signal)
{
    const struct linux_sigaction *action = signal_action(parent->process, SIGCHLD);
    if (action->handler.va != LINUX_SIG_IGN && !(action->flags & SA_NOCLDSTOP))
        signal_about_child(
            parent, child,
            (struct linux_siginfo){.signal = SIGCHLD, .code = code, .child.status = signal});
    wait_queue_wake(&parent->process->child_changed, EVENTS_ALL);
}

/* Gives whether the parent has said that it does not wait for its children. */
static bool notify_of_death(struct task *parent, struct task *child, int signal)
{
    const struct linux_sigaction *action = signal_action(parent->process, SIGCHLD);
    if (child->process->parent_execs !=
        parent->process->execs) /* this program asked for no other */
        signal = SIGCHLD;
    bool ignored = signal == SIGCHLD && action->handler.va == LINUX_SIG_IGN;
    if (signal_is_valid(signal) && !ignored) {
        struct linux_siginfo info = {.signal = signal};
        siginfo_set_exit(&info, task_final_status(child));
        signal_about_child(parent, child, info);
    }
    wait_queue_wake(&parent->process->child_changed, EVENTS_ALL);
    return ignored || (signal == SIGCHLD && action->flags & SA_NOCLDWAIT);
}

static void unpublish_process(struct process *process)
{
    signal_queue_discard(&process->signals.queue, process->kernel, UINT64_MAX);
    tree_remove(&process->kernel->ids->processes, &process->table_link);
    if (process->parent)
        wait_queue_wake(&process->parent->child_changed, EVENTS_ALL);
    process_set_parent(process, NULL);
    process_join_group(process, NULL);
    process->terminal = NULL;
    process->leader = NULL;
    wait_queue_wake(&process->exited, POLLIN | POLLHUP);
}

void task_release(struct task *task)
{
    OWNED(task) published = task;
    struct process *process = task->process;
    task->state = TASK_DEAD;
    if (task->tracing.tracer)
        tracing_detach(task);
    signal_queue_discard(&task->signals.queue, task->kernel, UINT64_MAX);
    task_uncount_user(task);
    tree_remove(&task->kernel->ids->tasks, &task->table_link);
    task->kernel->task_count--;
    list_remove(&task->thread_link);
    wait_queue_wake(&task->exited, POLLIN | POLLHUP);
    if (task == process->leader)
        unpublish_process(process);
    else if (process->threads.length == 1 && process->leader->state == TASK_ZOMBIE)
        task_announce_death(process->leader);
}

void task_announce_death(struct task *task)
{
    struct process *process = task->process;
    struct task *tracer = task->tracing.tracer;
    bool leads = task == process->leader;
    if (leads && process->threads.length > 1)
        return;
    if (leads)
        wait_queue_wake(&process->exited, POLLIN);
    if (tracer) {
        bool own_child = leads && tracer->process == process->parent;
        notify_of_death(tracer, task, own_child ? process->exit_signal : SIGCHLD);
        return;
    }
    if (leads && process->on_exit)
        process->on_exit(process->on_exit_argument, process->exit_status);
    if (!leads || !process->parent ||
        notify_of_death(process->parent_thread, task, process->exit_signal))
        task_release(task);
}

static struct task *active_thread(const struct process *process)
{
    LIST_FOR_EACH (struct task, thread, &process->threads, thread_link) {
        if (!task_has_exited(thread))
            return thread;
    }
    return NULL;
}

/* The thread that takes over the children of `task`; NULL once process 1 has gone. */
static struct task *find_adopter(const struct task *task)
{
    struct task *adopter = active_thread(task->process);
    for (const struct process *above = task->process->parent; above && !adopter;
         above = above->parent) {
        if (above->is_subreaper)
            adopter = active_thread(above);
    }
    return adopter || !task->kernel->ids->init ? adopter : active_thread(task->kernel->ids->init);
}

/* For a group that may have lost its last link to its session, which went through `parent`. */
static void hang_up_if_orphaned(struct process_group *group, const struct process *parent)
{
    if (!parent || parent->group == group || parent->group->session != group->session ||
        !group_is_orphaned(group))
        return;
    LIST_FOR_EACH (struct process, member, &group->members, group_link) {
        if (member->stopped) {
            signal_group(group, SIGHUP);
            signal_group(group, SIGCONT);
            return;
        }
    }
}

static void give_child_away(struct task *task, struct process *child, struct task *adopter)
{
    process_set_parent(child, adopter);
    LIST_FOR_EACH (struct task, thread, &child->threads, thread_link) {
        if (thread->parent_death_signal) {
            struct linux_siginfo info =
                siginfo_from_task(task, thread->parent_death_signal, SI_USER);
            signal_process_of(thread, &info);
        }
    }
    if (child->parent == task->process)
        return;
    child->exit_signal = SIGCHLD;
    hang_up_if_orphaned(child->group, task->process);
    if (child->leader->state == TASK_ZOMBIE && !child->leader->tracing.tracer)
        task_announce_death(child->leader);
}

static void give_children_away(struct task *task)
{
    if (!task->has_been_parent || list_is_empty(&task->process->children))
        return;
    struct task *adopter = find_adopter(task);
    LIST_FOR_EACH (struct process, child, &task->process->children, sibling_link) {
        if (child->parent_thread == task)
            give_child_away(task, child, adopter);
    }
}

static void halt_kernel(struct kernel *kernel)
{
    kernel->ids->init = NULL;
    kernel->ids->halting = true;
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link)
        signal_from_outside(process, SIGKILL);
}

static void leave_terminal(struct process *process)
{
    struct session *session = process->group->session;
    if (!process_leads_session(process) || !session->terminal)
        return;
    session->terminal->leader_exited(session->terminal);
    if (session->terminal)
        terminal_detach(session->terminal);
}

/* Gives whether it is the last thread of its process to get this far. */
static bool begin_exit(struct task *task)
{
    struct process *process = task->process;
    task->state = TASK_EXITING;
    task_cancel_stop(task);
    signals_hand_over(task, ~task->signals.blocked);
    if (--process->active_threads)
        return false;
    process_kill(process, task->exit_status);
    if (process == task->kernel->ids->init)
        halt_kernel(task->kernel);
    return true;
}

static void become_zombie(struct task *task)
{
    struct process *process = task->process;
    tracing_release_tracees(task);
    task->state = TASK_ZOMBIE;
    if (--process->live_threads == 0)
        leave_terminal(process);
    give_children_away(task);
    if (process->live_threads == 0)
        hang_up_if_orphaned(process->group, process->parent);
    if (process->ending)
        task_wake(process->ending);
    wait_queue_wake(&task->exited, POLLIN);
    task_announce_death(task);
}

void task_exit(struct task *task)
{
    if (task->process->core)
        core_dump_add_thread(task);
    if (task->stage.point != STAGE_EXIT) /* else it was restored in that stop */
        tracing_stop_for_event(task, PTRACE_EVENT_EXIT, (uint64_t)task_final_status(task));
    bool last = begin_exit(task);
    services_exit_task(task, last);
    task_leave_memory(task);
    task_drop_resources(task);
    become_zombie(task);
}
