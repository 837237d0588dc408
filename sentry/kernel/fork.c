#include "sentry/kernel/fork.h"

#include <linux/ptrace.h>

#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/kernel/seccomp.h"
#include "sentry/kernel/semaphores.h"
#include "sentry/vfs/fdtable.h"

#define NAMESPACE_FLAGS                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET | CLONE_NEWTIME)

static bool has_room_for_child(struct task *task)
{
    const struct kernel *kernel = task->kernel;
    if (kernel->task_limit && kernel->task_count >= kernel->task_limit)
        return false;
    return !task_limit_exceeded(task, 1) || caller_capable(CAP_SYS_RESOURCE) ||
           caller_capable(CAP_SYS_ADMIN);
}

static int check_request(struct task *task, const struct clone_request *request)
{
    uint64_t flags = request->flags;
    if ((flags & CLONE_FS && flags & (CLONE_NEWNS | CLONE_NEWUSER)) ||
        (flags & CLONE_THREAD && flags & (CLONE_NEWPID | CLONE_NEWUSER)) ||
        (flags & CLONE_THREAD && !(flags & CLONE_SIGHAND)) ||
        (flags & CLONE_SIGHAND && !(flags & CLONE_VM)) ||
        (flags & CLONE_PARENT && task->process == task->kernel->ids->init) ||
        (flags & CLONE_PIDFD && flags & CLONE_DETACHED))
        return -EINVAL;
    if (flags & CLONE_PIDFD && flags & CLONE_PARENT_SETTID &&
        request->pidfd.va == request->parent_tid.va)
        return -EINVAL;
    if (flags & NAMESPACE_FLAGS)
        return -EPERM;
    if (caller_is_interrupted())
        return -ERESTARTNOINTR;
    if (!has_room_for_child(task))
        return -EAGAIN;
    if (flags & CLONE_SETTLS && request->tls >= USER_ADDRESS_END)
        return -EPERM;
    if (request->wanted_tid && !caller_capable(CAP_SYS_ADMIN) &&
        !caller_capable(CAP_CHECKPOINT_RESTORE))
        return -EPERM;
    return 0;
}

static struct process *process_for_child(struct process *process, uint64_t flags)
{
    if (flags & CLONE_THREAD)
        return process_take(process);
    struct signal_handlers *handlers = process->signals.handlers;
    struct process *child =
        process_create(process->kernel, flags & CLONE_SIGHAND ? handlers : NULL);
    if (!child || flags & CLONE_SIGHAND)
        return child;
    span_copy(SPAN_OF(child->signals.handlers->actions), BYTES_OF(handlers->actions));
    if (flags & CLONE_CLEAR_SIGHAND)
        signal_handlers_reset(child->signals.handlers);
    return child;
}

static int copy_resources(struct task *child, struct task *task, uint64_t flags)
{
    if ((flags & (CLONE_FS | CLONE_THREAD)) == CLONE_FS && task->process->privileged_execs)
        return -EAGAIN;
    child->fds = flags & CLONE_FILES ? fdtable_take(task->fds) : fdtable_copy(task->fds);
    child->fs = flags & CLONE_FS ? fs_context_take(task->fs) : fs_context_copy(task->fs);
    if (!child->fds || !child->fs)
        return -ENOMEM;

    struct mm *mm = NULL;
    struct context *context = NULL;
    if (flags & CLONE_VM) {
        TRY(context_new_thread(task->caller.context, &context));
        mm = mm_take(task->mm);
    } else {
        TRY(mm_fork(task->mm, task->caller.context, &mm, &context));
    }
    task_set_memory(child, mm, context);
    return 0;
}

static void inherit_thread_state(struct task *child, struct task *task,
                                 const struct clone_request *request)
{
    uint64_t flags = request->flags;
    span_copy(SPAN_OF(child->name), BYTES_OF(task->name));
    child->personality = task->personality;
    child->no_new_privileges = task->no_new_privileges;
    child->seccomp_mode = task->seccomp_mode;
    child->seccomp = seccomp_filter_take(task->seccomp);
    child->signals.blocked = task->signals.blocked;
    if ((flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM)
        child->signals.alternate_stack = task->signals.alternate_stack;
    if (flags & CLONE_CHILD_SETTID)
        child->set_child_tid = request->child_tid;
    if (flags & CLONE_CHILD_CLEARTID)
        child->clear_child_tid = request->child_tid;
    if (flags & CLONE_VFORK) {
        child->vfork_parent = task;
        task->vfork_child = child;
    }

    struct cpu_registers *registers = task_registers(child);
    registers->rax = 0;
    if (!uaddr_is_null(request->stack))
        registers->rsp = request->stack.va;
    if (flags & CLONE_SETTLS)
        registers->fs_base = request->tls;
}

static void join_family(struct process *child, struct task *task,
                        const struct clone_request *request)
{
    struct process *process = task->process;
    bool sibling = request->flags & CLONE_PARENT;
    process_set_parent(child, sibling ? process->parent_thread : task);
    process_join_group(child, process->group);
    child->exit_signal = sibling ? process->exit_signal : request->exit_signal;
    child->parent_execs = sibling ? process->parent_execs : process->execs;
    child->terminal = process->terminal;
    child->oom_score_adj = process->oom_score_adj;
    child->shares_memory = request->flags & CLONE_VM;
    if (child->shares_memory && !(request->flags & CLONE_VFORK))
        process->shares_memory = true;

    for (signal_set sent = process->signals.sent_during_fork; sent; sent &= sent - 1) {
        struct linux_siginfo info = siginfo_from_kernel(__builtin_ctzll(sent) + 1);
        signal_process(child, &info);
    }
}

static int choose_id(struct kernel *kernel, int wanted)
{
    if (!wanted)
        return kernel_allocate_id(kernel);
    return kernel_id_is_free(kernel, wanted) ? wanted : -EEXIST;
}

/* Nothing here blocks, so the child appears all at once. */
static int commit(struct task *child, struct task *task, const struct clone_request *request)
{
    if (task->killed)
        return -EINTR;
    if (!has_room_for_child(task)) /* others may have forked meanwhile */
        return -EAGAIN;
    TRY(task_publish(child, TRY(choose_id(task->kernel, request->wanted_tid)), task,
                     request->flags));
    inherit_thread_state(child, task, request);
    if (!(request->flags & CLONE_THREAD))
        join_family(child->process, task, request);
    else if (task->process->stop_signal)
        task_request_stop(child);
    return 0;
}

static int commit_with_pidfd(struct task *child, struct task *task,
                             const struct clone_request *request)
{
    OWNED(file) file = NULL;
    TRY(pidfd_create(child->process, request->flags & CLONE_THREAD ? child : NULL, 0, &file));
    int fd = TRY(fdtable_reserve(task->fds));
    int result = COPY_OUT(request->pidfd, fd);
    if (result == 0)
        result = copy_synchronize();
    if (result == 0)
        result = commit(child, task, request);
    if (result == 0)
        fdtable_fill(task->fds, fd, file, true);
    else
        fdtable_cancel(task->fds, fd);
    return result;
}

static int build(struct task *child, struct task *task, const struct clone_request *request)
{
    struct process_signals *signals = &task->process->signals;
    if (signals->forks_in_progress++ == 0)
        signals->sent_during_fork = 0;
    int result = copy_resources(child, task, request->flags);
    if (result == 0)
        result = request->flags & CLONE_PIDFD ? commit_with_pidfd(child, task, request)
                                              : commit(child, task, request);
    signals->forks_in_progress--;
    if (result < 0)
        task_drop_resources(child);
    return result;
}

/* The PTRACE_EVENT_ that the tracer is to hear of, or zero. */
static int trace_event(const struct task *task, const struct clone_request *request)
{
    int event = request->flags & CLONE_VFORK      ? PTRACE_EVENT_VFORK
                : request->exit_signal != SIGCHLD ? PTRACE_EVENT_CLONE
                                                  : PTRACE_EVENT_FORK;
    return !(request->flags & CLONE_UNTRACED) && tracing_wants_event(task, event) ? event : 0;
}

static void trace_child(struct task *child, const struct tracing *tracing)
{
    tracing_attach(child, tracing->tracer, tracing->seized, tracing->options);
    child->tracing.privileged = tracing->privileged;
    struct linux_siginfo stop = {.signal = SIGSTOP, .code = SI_USER};
    if (tracing->seized)
        tracing_request_trap(child);
    else
        signal_task(child, &stop);
}

void task_await_vfork_child(struct task *task, int tid)
{
    task->stage.value = tid;
    copy_synchronize();
    while (task->vfork_child && !task->killed)
        task_park(task, STAGE_VFORK);
    if (task->vfork_child)
        MOVE(task->vfork_child)->vfork_parent = NULL;
    tracing_stop_for_event(task, PTRACE_EVENT_VFORK_DONE, (uint64_t)tid);
}

int task_clone(struct task *task, const struct clone_request *request)
{
    uint64_t flags = request->flags;
    TRY(check_request(task, request));
    OWNED(process) process = process_for_child(task->process, flags);
    OWNED(task) child = process ? task_create(process, task->caller.credentials) : NULL;
    if (!child)
        return -ENOMEM;
    TRY(build(child, task, request));

    int tid = child->tid;
    int event = trace_event(task, request);
    if (task->tracing.tracer && (event || flags & CLONE_PTRACE))
        trace_child(child, &task->tracing);
    if (flags & CLONE_PARENT_SETTID) {
        COPY_OUT(request->parent_tid, tid);
        copy_synchronize();
    }
    task_start(child);
    if (event)
        tracing_stop_for_event(task, event, (uint64_t)tid);
    if (flags & CLONE_VFORK)
        task_await_vfork_child(task, tid);
    return tid;
}

int task_unshare(struct task *task, uint64_t flags)
{
    const uint64_t indivisible = CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
    const struct process *process = task->process;
    if (flags & ~(indivisible | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | NAMESPACE_FLAGS))
        return -EINVAL;
    if (flags & NAMESPACE_FLAGS)
        return -EPERM;
    if ((flags & indivisible && process->threads.length > 1) ||
        (flags & (CLONE_SIGHAND | CLONE_VM) && process->signals.handlers->references.count > 1) ||
        (flags & CLONE_VM && process->shares_memory))
        return -EINVAL;

    OWNED(fs_context) fs = flags & CLONE_FS ? fs_context_copy(task->fs) : NULL;
    if (flags & CLONE_FS && !fs)
        return -ENOMEM;
    if (flags & CLONE_FILES)
        TRY(fdtable_unshare(&task->fds));
    if (fs) {
        OWNED(fs_context) old = task->fs;
        task->fs = MOVE(fs);
    }
    if (flags & CLONE_SYSVSEM)
        semaphore_undo_leave(task);
    return 0;
}
