/* Sending signals, by id and through pidfds. */
#include "sentry/fs/proc/proc.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/vfs/fdtable.h"

/* The values of pidfd_send_signal's flags. */
enum scope { TO_THREAD = 1, TO_PROCESS = 2, TO_GROUP = 4 };

/* Signal zero only asks whether it could be sent. `target` may be NULL. */
static int send(struct task *task, struct task *target, enum scope scope,
                const struct linux_siginfo *info)
{
    if (!target)
        return -ESRCH;
    if (info->signal && !signal_is_valid(info->signal))
        return -EINVAL;
    if (!signal_permitted(task, target, info->signal))
        return -EPERM;
    if (!info->signal)
        return 0;
    if (scope == TO_THREAD)
        return signal_task(target, info);
    return scope == TO_PROCESS ? signal_process_of(target, info)
                               : signal_process_among_many(target->process, info);
}

static int send_to_group(struct task *task, struct process_group *group,
                         const struct linux_siginfo *info)
{
    int result = -ESRCH;
    if (!group)
        return result;
    LIST_FOR_EACH (struct process, member, &group->members, group_link) {
        int sent = send(task, member->leader, TO_GROUP, info);
        result = result ? sent : 0;
    }
    return result;
}

static int send_to_everyone(struct task *task, const struct linux_siginfo *info)
{
    int result = -ESRCH;
    TREE_FOR_EACH (struct process, process, &task->kernel->ids->processes, table_link) {
        if (process->pid == 1 || process == task->process)
            continue;
        int sent = send(task, process->leader, TO_GROUP, info);
        if (sent != -EPERM || result == -ESRCH)
            result = sent == -EPERM ? 0 : sent;
    }
    return result;
}

int64_t sys_kill(struct task *task, int pid, int signal)
{
    struct linux_siginfo info = siginfo_from_task(task, signal, SI_USER);
    if (pid > 0)
        return send(task, kernel_find_task(task->kernel, pid), TO_PROCESS, &info);
    if (pid == -1)
        return send_to_everyone(task, &info);
    if (pid == INT32_MIN)
        return -ESRCH;
    return send_to_group(task, pid ? group_find(task->kernel, -pid) : task->process->group, &info);
}

/* A `pid` of zero stands for any process. */
static int send_to_thread(struct task *task, int pid, int tid, const struct linux_siginfo *info)
{
    struct task *target = kernel_find_task(task->kernel, tid);
    if (target && pid && target->process->pid != pid)
        return -ESRCH;
    return send(task, target, TO_THREAD, info);
}

int64_t sys_tkill(struct task *task, int tid, int signal)
{
    struct linux_siginfo info = siginfo_from_task(task, signal, SI_TKILL);
    return tid <= 0 ? -EINVAL : send_to_thread(task, 0, tid, &info);
}

int64_t sys_tgkill(struct task *task, int pid, int tid, int signal)
{
    struct linux_siginfo info = siginfo_from_task(task, signal, SI_TKILL);
    return pid <= 0 || tid <= 0 ? -EINVAL : send_to_thread(task, pid, tid, &info);
}

/* Only to itself may a task pretend to be the kernel or kill(2). */
static bool is_forged(const struct task *task, int target, const struct linux_siginfo *info)
{
    return (info->code >= 0 || info->code == SI_TKILL) && target != task->tid;
}

int64_t sys_rt_sigqueueinfo(struct task *task, int pid, int signal, uaddr from)
{
    struct linux_siginfo info;
    TRY(siginfo_copy_in(&info, from));
    info.signal = signal;
    if (is_forged(task, pid, &info))
        return -EPERM;
    return send(task, kernel_find_task(task->kernel, pid), TO_PROCESS, &info);
}

int64_t sys_rt_tgsigqueueinfo(struct task *task, int pid, int tid, int signal, uaddr from)
{
    struct linux_siginfo info;
    TRY(siginfo_copy_in(&info, from));
    info.signal = signal;
    if (pid <= 0 || tid <= 0)
        return -EINVAL;
    return is_forged(task, tid, &info) ? -EPERM : send_to_thread(task, pid, tid, &info);
}

int64_t sys_pidfd_open(struct task *task, int id, uint32_t flags)
{
    if (flags & ~(uint32_t)(LINUX_PIDFD_NONBLOCK | LINUX_PIDFD_THREAD) || id <= 0)
        return -EINVAL;
    struct task *target = kernel_find_task(task->kernel, id);
    if (!target)
        return -ESRCH;
    bool thread = flags & LINUX_PIDFD_THREAD;
    if (!thread && target != target->process->leader)
        return -EINVAL;
    OWNED(file) file = NULL;
    TRY(pidfd_create(target->process, thread ? target : NULL, flags & O_NONBLOCK, &file));
    return fdtable_install(task->fds, file, true);
}

/* A process's directory in /proc also serves. */
static int find_signal_target(struct file *file, struct task **target)
{
    struct process *process = proc_directory_process(file);
    if (!process)
        return pidfd_target(file, target);
    *target = process->leader;
    return *target ? 0 : -ESRCH;
}

int64_t sys_pidfd_send_signal(struct task *task, int fd, int signal, uaddr from, uint32_t flags)
{
    if (flags && flags != TO_THREAD && flags != TO_PROCESS && flags != TO_GROUP)
        return -EINVAL;
    OWNED(file) file = fdtable_get(task->fds, fd);
    if (!file)
        return -EBADF;
    enum scope scope = flags ? flags : pidfd_names_thread(file) ? TO_THREAD : TO_PROCESS;
    struct linux_siginfo info =
        siginfo_from_task(task, signal, scope == TO_THREAD ? SI_TKILL : SI_USER);
    bool given = !uaddr_is_null(from);
    if (given)
        TRY(siginfo_copy_in(&info, from));

    struct task *target = NULL;
    TRY(find_signal_target(file, &target));
    if (target->kernel->ids != task->kernel->ids || info.signal != signal)
        return -EINVAL;
    if (given && is_forged(task, scope == TO_GROUP ? 0 : target->tid, &info))
        return -EPERM;
    if (scope == TO_GROUP)
        return send_to_group(task, group_find(task->kernel, target->tid), &info);
    return send(task, target, scope, &info);
}
