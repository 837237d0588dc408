/* Making, replacing, ending and waiting for processes. */
#include <asm/prctl.h>

#include "abi/linux/process.h"
#include "sentry/kernel/children.h"
#include "sentry/kernel/exec.h"
#include "sentry/kernel/fork.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/pidfd.h"
#include "sentry/syscalls/extensible.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/paths.h"
#include "sentry/vfs/fdtable.h"
#include "sentry/vfs/open.h"

#define WAIT_SCOPE_OPTIONS (__WNOTHREAD | __WCLONE | __WALL)

int64_t sys_fork(struct task *task)
{
    return task_clone(task, &(struct clone_request){.exit_signal = SIGCHLD});
}

int64_t sys_vfork(struct task *task)
{
    return task_clone(
        task, &(struct clone_request){.flags = CLONE_VM | CLONE_VFORK, .exit_signal = SIGCHLD});
}

int64_t sys_clone(struct task *task, uint32_t flags, uaddr stack, uaddr parent_tid, uaddr child_tid,
                  uint64_t tls)
{
    return task_clone(task, &(struct clone_request){.flags = flags & ~(uint32_t)CSIGNAL,
                                                    .exit_signal = (int)(flags & CSIGNAL),
                                                    .stack = stack,
                                                    .parent_tid = parent_tid,
                                                    .child_tid = child_tid,
                                                    .pidfd = parent_tid,
                                                    .tls = tls});
}

static bool clone_arguments_are_valid(const struct linux_clone_arguments *arguments)
{
    const uint64_t known = (UINT32_MAX & ~(uint64_t)(CSIGNAL | CLONE_DETACHED)) | CLONE_NEWTIME |
                           CLONE_CLEAR_SIGHAND | CLONE_INTO_CGROUP;
    uint64_t flags = arguments->flags;
    struct urange stack;
    return !(flags & ~known) && arguments->exit_signal <= LINUX_SIGNAL_MAX &&
           !(flags & CLONE_SIGHAND && flags & CLONE_CLEAR_SIGHAND) &&
           !(flags & (CLONE_THREAD | CLONE_PARENT) && arguments->exit_signal) &&
           uaddr_is_null(arguments->stack) == (arguments->stack_size == 0) &&
           urange_make(arguments->stack, arguments->stack_size, &stack) &&
           uaddr_is_null(arguments->wanted_ids) == (arguments->wanted_id_count == 0) &&
           arguments->wanted_id_count <= 1;
}

int64_t sys_clone3(struct task *task, uaddr from, size_t size)
{
    struct linux_clone_arguments arguments;
    if (size < CLONE_ARGS_SIZE_VER0)
        return -EINVAL;
    TRY(copy_extensible_in(SPAN_OF(arguments), from, size));
    if (!clone_arguments_are_valid(&arguments))
        return -EINVAL;
    if (arguments.flags & CLONE_INTO_CGROUP)
        return size < CLONE_ARGS_SIZE_VER2 || arguments.cgroup > INT32_MAX ? -EINVAL : -EBADF;

    struct clone_request request = {
        .flags = arguments.flags,
        .exit_signal = (int)arguments.exit_signal,
        .stack = uaddr_add(arguments.stack, arguments.stack_size),
        .parent_tid = arguments.parent_tid,
        .child_tid = arguments.child_tid,
        .pidfd = arguments.pidfd,
        .tls = arguments.tls,
    };
    if (arguments.wanted_id_count) {
        TRY(COPY_IN(request.wanted_tid, arguments.wanted_ids));
        if (request.wanted_tid < 1 || request.wanted_tid >= task->kernel->ids->pid_max)
            return -EINVAL;
    }
    return task_clone(task, &request);
}

int64_t sys_unshare(struct task *task, uint64_t flags)
{
    return task_unshare(task, flags);
}

int64_t sys_execveat(struct task *task, int directory, uaddr path, uaddr arguments,
                     uaddr environment, uint32_t flags)
{
    if (flags & ~(uint32_t)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    SCOPED_PATH_ARGUMENT(argument);
    TRY(path_argument_get(task, directory, path, &argument));
    const char *text = argument.name.text;
    SCOPED_TEXT(through_descriptor);
    SCOPED_PROGRAM(program);
    uint32_t walk_flags =
        (flags & AT_SYMLINK_NOFOLLOW ? 0 : WALK_FOLLOW) | (flags & AT_EMPTY_PATH ? WALK_EMPTY : 0);
    TRY(file_open_executable(&argument.name, walk_flags, &program.file));

    program.path = text;
    if (directory != AT_FDCWD && text[0] != '/') {
        text_printf(&through_descriptor, "/dev/fd/%d%s%s", directory, text[0] ? "/" : "", text);
        if (through_descriptor.failed)
            return -ENOMEM;
        program.path = through_descriptor.data;
        program.path_is_unreachable =
            !fdtable_peek(task->fds, directory) || fdtable_closes_on_exec(task->fds, directory);
    }
    char name[TASK_NAME_BYTES];
    span_copy_string(SPAN_OF(name), text[0] ? exec_name_of(text) : program.file->path.dentry->name);
    TRY(program_copy_strings_in(&program, arguments, environment));
    return task_exec(task, &program, bytes_of_string(name));
}

int64_t sys_execve(struct task *task, uaddr path, uaddr arguments, uaddr environment)
{
    return sys_execveat(task, AT_FDCWD, path, arguments, environment, 0);
}

int64_t sys_exit(struct task *task, int code)
{
    task_kill(task, W_EXITCODE(code & 0xff, 0));
    return 0;
}

int64_t sys_exit_group(struct task *task, int code)
{
    process_kill(task->process, W_EXITCODE(code & 0xff, 0));
    return 0;
}

static int copy_usage_out(uaddr to, struct usage usage)
{
    struct linux_rusage converted = usage_to_rusage(usage);
    return uaddr_is_null(to) ? 0 : COPY_OUT(to, converted);
}

int64_t sys_wait4(struct task *task, int pid, uaddr status, uint32_t options, uaddr usage)
{
    if (options & ~(WNOHANG | WUNTRACED | WCONTINUED | WAIT_SCOPE_OPTIONS))
        return -EINVAL;
    if (pid == INT32_MIN)
        return -ESRCH;
    struct wait_request request = {
        .type = P_PID, .id = pid, .options = options | WEXITED, .wants_usage = usage.va};
    if (pid <= 0) {
        request.type = pid == -1 ? P_ALL : P_PGID;
        request.id = pid ? -pid : task->process->group->id;
    }
    struct wait_result result;
    TRY(children_wait(task, &request, &result));
    if (!result.info.signal)
        return 0;
    if (!uaddr_is_null(status))
        TRY(COPY_OUT(status, result.status));
    TRY(copy_usage_out(usage, result.usage));
    return result.info.child.pid;
}

static int wait_by_pidfd(struct task *task, struct wait_request request, struct wait_result *result)
{
    const struct file *file = fdtable_peek(task->fds, request.id);
    struct task *target = NULL;
    int found = file ? pidfd_target(file, &target) : -EBADF;
    if (found < 0)
        return found == -ESRCH ? -ECHILD : found;
    if (target->kernel->ids != task->kernel->ids)
        return -ECHILD;
    bool impatient = file->flags & O_NONBLOCK && !(request.options & WNOHANG);
    request.type = P_PID;
    request.id = target->tid;
    request.options |= impatient ? WNOHANG : 0;
    TRY(children_wait(task, &request, result));
    return impatient && !result->info.signal ? -EAGAIN : 0;
}

int64_t sys_waitid(struct task *task, int type, int id, uaddr info, uint32_t options, uaddr usage)
{
    const uint32_t events = WEXITED | WSTOPPED | WCONTINUED;
    if (options & ~(events | WNOHANG | WNOWAIT | WAIT_SCOPE_OPTIONS) || !(options & events) ||
        type < P_ALL || type > P_PIDFD || (type != P_ALL && id < (type == P_PID)))
        return -EINVAL;
    struct wait_request request = {
        .type = (idtype_t)type,
        .id = type == P_PGID && id == 0 ? task->process->group->id : id,
        .options = options,
        .wants_usage = usage.va,
    };
    struct wait_result result = {0};
    TRY(type == P_PIDFD ? wait_by_pidfd(task, request, &result)
                        : children_wait(task, &request, &result));
    if (result.info.signal)
        TRY(copy_usage_out(usage, result.usage));
    size_t length = offsetof(struct linux_siginfo, child.padding);
    return uaddr_is_null(info) ? 0 : copy_out(info, bytes_up_to(BYTES_OF(result.info), length));
}

int64_t sys_set_tid_address(struct task *task, uaddr word)
{
    task->clear_child_tid = word;
    return task->tid;
}

int64_t sys_arch_prctl(struct task *task, uint32_t command, uaddr argument)
{
    struct cpu_registers *registers = task_registers(task);
    if ((command == ARCH_SET_FS || command == ARCH_SET_GS) && argument.va >= USER_ADDRESS_END)
        return -EPERM;
    switch (command) {
    case ARCH_SET_FS:
        registers->fs_base = argument.va;
        return 0;
    case ARCH_SET_GS:
        mm_stop_patching(task->mm, task->caller.context);
        registers->gs_base = argument.va;
        return 0;
    case ARCH_GET_FS:
        return COPY_OUT(argument, registers->fs_base);
    case ARCH_GET_GS:
        return COPY_OUT(argument, registers->gs_base);
    case ARCH_GET_CPUID:
        return 1;
    case ARCH_SET_CPUID:
        return -ENODEV;
    case ARCH_GET_XCOMP_SUPP:
    case ARCH_GET_XCOMP_PERM:
        return COPY_OUT(argument, task->kernel->platform->fpu_features);
    case ARCH_REQ_XCOMP_PERM:
        return -EOPNOTSUPP;
    default:
        return -EINVAL;
    }
}

int64_t sys_restart_syscall(struct task *task)
{
    struct restart restart = task->restart;
    task->restart.kind = RESTART_NOTHING;
    switch (restart.kind) {
    case RESTART_SLEEP:
        return sleep_resume(task, restart.sleep);
    case RESTART_FUTEX:
        return futex_resume(task, restart.futex);
    case RESTART_POLL:
        return poll_resume(task, restart.poll);
    default:
        return -EINTR;
    }
}
