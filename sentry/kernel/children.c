#include "sentry/kernel/children.h"

#include "sentry/kernel/lifecycle.h"

enum { STATUS_CONTINUED = 0xffff };

struct search {
    struct task *waiter;
    const struct wait_request *request;
    struct wait_result *result;
    bool matched; /* someone could yet have something to report */
};

static bool is_selected(const struct search *search, const struct task *child, bool traced)
{
    const struct wait_request *request = search->request;
    const struct process *process = child->process;
    if ((request->type == P_PID && child->tid != request->id) ||
        (request->type == P_PGID && process->group->id != request->id))
        return false;
    return traced || request->options & __WALL ||
           (process->exit_signal != SIGCHLD) == !!(request->options & __WCLONE);
}

/* Gives whether the event is used up. */
static bool report(struct search *search, struct task *child, int code, int value, int status)
{
    struct wait_result *result = search->result;
    result->info = (struct linux_siginfo){
        .signal = SIGCHLD,
        .code = code,
        .child = {.pid = child->tid, .uid = child->caller.credentials->user.real, .status = value}};
    result->status = status;
    if (search->request->wants_usage)
        result->usage = usage_with_children(child->process);
    return !(search->request->options & WNOWAIT);
}

static void report_death(struct search *search, struct task *child)
{
    struct process *process = child->process;
    int status = task_final_status(child);
    struct linux_siginfo death = {0};
    siginfo_set_exit(&death, status);
    if (!report(search, child, death.code, death.child.status, status))
        return;
    if (child != process->leader) {
        task_release(child);
    } else if (process->parent == search->waiter->process) {
        usage_reap(process->parent, process);
        task_release(child);
    } else {
        tracing_detach(child); /* its parent hears of it now */
    }
}

static bool report_stop(struct search *search, struct task *child, bool traced)
{
    struct process *process = child->process;
    if (traced) {
        int value = child->tracing.report;
        if (child->state != TASK_TRACED || !value)
            return false;
        if (report(search, child, CLD_TRAPPED, value, W_STOPCODE(value)))
            child->tracing.report = 0;
        return true;
    }
    if (!process->stop_reportable || !(search->request->options & WSTOPPED))
        return false;
    if (report(search, child, CLD_STOPPED, process->stop_signal, W_STOPCODE(process->stop_signal)))
        process->stop_reportable = false;
    return true;
}

static bool report_continuation(struct search *search, struct task *child)
{
    if (!child->process->continue_reportable || !(search->request->options & WCONTINUED))
        return false;
    if (report(search, child, CLD_CONTINUED, SIGCONT, STATUS_CONTINUED))
        child->process->continue_reportable = false;
    return true;
}

static bool belongs_to_waiter(const struct search *search, const struct task *owner)
{
    return owner &&
           (search->request->options & __WNOTHREAD ? owner == search->waiter
                                                   : owner->process == search->waiter->process);
}

/* Gives whether it reported something, which may have freed `child`. */
static bool consider(struct search *search, struct task *child)
{
    struct process *process = child->process;
    bool leads = child == process->leader;
    bool traced = belongs_to_waiter(search, child->tracing.tracer);
    if (!(traced || (leads && belongs_to_waiter(search, process->parent_thread))) ||
        !is_selected(search, child, traced))
        return false;

    uint32_t options = search->request->options;
    bool dead = child->state == TASK_ZOMBIE && (!leads || process->threads.length == 1);
    if (dead && (traced || !child->tracing.tracer)) {
        if (options & WEXITED)
            report_death(search, child);
        return options & WEXITED;
    }
    search->matched = true;
    return !dead && (report_stop(search, child, traced) || report_continuation(search, child));
}

static bool find_event(struct search *search)
{
    struct process *process = search->waiter->process;
    if (search->request->type == P_PID) {
        struct task *child = kernel_find_task(process->kernel, search->request->id);
        return child && consider(search, child);
    }
    LIST_FOR_EACH (struct process, child, &process->children, sibling_link) {
        if (consider(search, child->leader))
            return true;
    }
    LIST_FOR_EACH (struct task, tracee, &process->tracees, tracing.link) {
        if (consider(search, tracee))
            return true;
    }
    return false;
}

int children_wait(struct task *task, const struct wait_request *request, struct wait_result *result)
{
    *result = (struct wait_result){0};
    for (;;) {
        struct search search = {.waiter = task, .request = request, .result = result};
        if (find_event(&search))
            return 0;
        if (!search.matched)
            return -ECHILD;
        if (request->options & WNOHANG)
            return 0;
        TRY(wait_on(&task->process->child_changed, EVENTS_ALL, NEVER));
    }
}
