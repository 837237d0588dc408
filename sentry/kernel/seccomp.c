#include "sentry/kernel/seccomp.h"

#include <linux/audit.h>
#include <linux/ptrace.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "platform/base/log.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"
#include "sentry/kernel/lifecycle.h"
#include "sentry/kernel/seccomp_filter.h"

#define SUPPORTED_FLAGS                                                                     \
    (SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_LOG | SECCOMP_FILTER_FLAG_SPEC_ALLOW | \
     SECCOMP_FILTER_FLAG_TSYNC_ESRCH)

struct verdict {
    uint32_t action;
    uint32_t data;
    bool logged;
};

/* `*filter` is the caller's to put, also after a failure. */
static int read_filter(const struct task *task, uaddr from, struct seccomp_filter **filter)
{
    struct linux_filter_program header;
    TRY(COPY_IN(header, from));
    if (header.length == 0 || header.length > BPF_INSTRUCTIONS_MAX)
        return -EINVAL;
    if (!task->no_new_privileges && !caller_capable(CAP_SYS_ADMIN))
        return -EACCES;
    if (uaddr_is_null(header.instructions))
        return -EINVAL;
    *filter = seccomp_filter_create(header.length);
    if (!*filter)
        return -ENOMEM;
    TRY(copy_in(instructions_of(&(*filter)->program), header.instructions));
    return bpf_check(&(*filter)->program, sizeof(struct linux_seccomp_data));
}

static bool chain_includes(const struct seccomp_filter *chain, const struct seccomp_filter *filter)
{
    while (chain && chain != filter)
        chain = chain->previous;
    return chain == filter;
}

/* The id of a thread whose filters are not all the task's too, or zero. */
static int find_diverged_thread(const struct task *task)
{
    LIST_FOR_EACH (struct task, thread, &task->process->threads, thread_link) {
        if (!task_has_exited(thread) && (thread->seccomp_mode == SECCOMP_MODE_STRICT ||
                                         !chain_includes(task->seccomp, thread->seccomp)))
            return thread->tid;
    }
    return 0;
}

static void install(struct task *task, struct seccomp_filter *filter)
{
    OWNED(seccomp_filter) old = task->seccomp;
    task->seccomp = seccomp_filter_take(filter);
    task->seccomp_mode = SECCOMP_MODE_FILTER;
}

int seccomp_impose(struct task *task, const struct bpf_program *program)
{
    OWNED(seccomp_filter) filter = NULL;
    TRY(seccomp_make_profile(program, &filter));
    install(task, filter);
    return 0;
}

static int64_t add_filter(struct task *task, uint32_t flags, uaddr program)
{
    if (flags & ~SUPPORTED_FLAGS)
        return -EINVAL;
    OWNED(seccomp_filter) filter = NULL;
    TRY(read_filter(task, program, &filter));
    filter->logs = flags & SECCOMP_FILTER_FLAG_LOG;
    if (task->seccomp_mode == SECCOMP_MODE_STRICT)
        return -EINVAL;
    if (filter->program.length + seccomp_chain_cost(task->seccomp) > CHAIN_INSTRUCTIONS_MAX)
        return -ENOMEM;

    filter->previous = seccomp_filter_take(task->seccomp);
    if (!(flags & SECCOMP_FILTER_FLAG_TSYNC)) {
        install(task, filter);
        return 0;
    }
    if (task->process->privileged_execs)
        return -EAGAIN;
    int diverged = find_diverged_thread(task);
    if (diverged)
        return flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : diverged;
    LIST_FOR_EACH (struct task, thread, &task->process->threads, thread_link) {
        thread->no_new_privileges |= task->no_new_privileges;
        install(thread, filter);
    }
    return 0;
}

static int check_action(uaddr from)
{
    uint32_t action;
    TRY(COPY_IN(action, from));
    switch (action) {
    case SECCOMP_RET_KILL_PROCESS:
    case SECCOMP_RET_KILL_THREAD:
    case SECCOMP_RET_TRAP:
    case SECCOMP_RET_ERRNO:
    case SECCOMP_RET_TRACE:
    case SECCOMP_RET_LOG:
    case SECCOMP_RET_ALLOW:
        return 0;
    default:
        return -EOPNOTSUPP;
    }
}

int64_t seccomp_control(struct task *task, uint32_t operation, uint32_t flags, uaddr argument)
{
    switch (operation) {
    case SECCOMP_SET_MODE_STRICT:
        if (flags || !uaddr_is_null(argument) || task->seccomp_mode == SECCOMP_MODE_FILTER)
            return -EINVAL;
        task->seccomp_mode = SECCOMP_MODE_STRICT;
        return 0;
    case SECCOMP_SET_MODE_FILTER:
        return add_filter(task, flags, argument);
    case SECCOMP_GET_ACTION_AVAIL:
        return flags ? -EINVAL : check_action(argument);
    default:
        return -EINVAL;
    }
}

int64_t seccomp_set_mode(struct task *task, uint64_t mode, uaddr program)
{
    if (mode == SECCOMP_MODE_STRICT)
        return seccomp_control(task, SECCOMP_SET_MODE_STRICT, 0, uaddr_make(0));
    return mode == SECCOMP_MODE_FILTER ? add_filter(task, 0, program) : -EINVAL;
}

struct linux_seccomp_data seccomp_describe_call(struct task *task, uint32_t architecture)
{
    const struct cpu_registers *cpu = task_registers(task);
    if (architecture == AUDIT_ARCH_I386)
        return (struct linux_seccomp_data){
            (int32_t)cpu->orig_rax,
            architecture,
            cpu->rip,
            {cpu->rbx, cpu->rcx, cpu->rdx, cpu->rsi, cpu->rdi, cpu->rbp}};
    return (struct linux_seccomp_data){(int32_t)cpu->orig_rax,
                                       architecture,
                                       cpu->rip,
                                       {cpu->rdi, cpu->rsi, cpu->rdx, cpu->r10, cpu->r8, cpu->r9}};
}

/* The harshest action wins, which is the lowest as a signed number; of equals, the newest. */
static struct verdict judge(const struct task *task, const struct linux_seccomp_data *call)
{
    struct verdict verdict = {.action = SECCOMP_RET_ALLOW};
    bool memorable =
        call->architecture == AUDIT_ARCH_X86_64 && (uint32_t)call->number < REMEMBERED_CALLS;
    if (memorable && task->seccomp->always_allows[call->number])
        return verdict;
    size_t extent = 0;
    for (const struct seccomp_filter *filter = task->seccomp; filter; filter = filter->previous) {
        uint32_t result = bpf_run(&filter->program, BYTES_OF(*call), &extent);
        uint32_t action = result & SECCOMP_RET_ACTION_FULL;
        if ((int32_t)action < (int32_t)verdict.action)
            verdict = (struct verdict){action, result & SECCOMP_RET_DATA,
                                       filter->logs || action == SECCOMP_RET_LOG};
    }
    if (memorable && extent <= offsetof(struct linux_seccomp_data, instruction_pointer))
        task->seccomp->always_allows[call->number] = verdict.action == SECCOMP_RET_ALLOW;
    return verdict;
}

static void punish(struct task *task, const struct linux_seccomp_data *call, struct verdict verdict)
{
    struct linux_siginfo info = {
        .signal = SIGSYS,
        .error = (int32_t)verdict.data,
        .code = LINUX_SYS_SECCOMP,
        .call = {uaddr_make(call->instruction_pointer), call->number, call->architecture}};
    task_registers(task)->rax = task_registers(task)->orig_rax;
    if (verdict.action == SECCOMP_RET_TRAP)
        signal_force(task, &info);
    else if (verdict.action == SECCOMP_RET_KILL_THREAD && task->process->active_threads > 1)
        task_kill(task, SIGSYS);
    else
        signal_terminate(task, &info);
}

/* Gives SECCOMP_RET_ALLOW if the call is to run, and another action that it has carried out. */
static uint32_t apply_filters(struct task *task, uint32_t architecture, bool after_tracer)
{
    struct linux_seccomp_data call = seccomp_describe_call(task, architecture);
    struct verdict verdict = judge(task, &call);
    if (verdict.logged)
        log_debug("seccomp: task %d, call %d, action %#x", task->tid, call.number, verdict.action);
    switch (verdict.action) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return SECCOMP_RET_ALLOW;
    case SECCOMP_RET_TRACE:
        if (after_tracer)
            return SECCOMP_RET_ALLOW;
        if (tracing_wants_event(task, PTRACE_EVENT_SECCOMP)) {
            tracing_stop_for_event(task, PTRACE_EVENT_SECCOMP, verdict.data);
            return SECCOMP_RET_TRACE;
        }
        __attribute__((fallthrough));
    case SECCOMP_RET_USER_NOTIF:
        task_registers(task)->rax = (uint64_t)-ENOSYS;
        return SECCOMP_RET_ERRNO;
    case SECCOMP_RET_ERRNO:
        task_registers(task)->rax = -(uint64_t)MIN(verdict.data, (uint32_t)ERRNO_MAX);
        return SECCOMP_RET_ERRNO;
    default:
        punish(task, &call, verdict);
        return verdict.action;
    }
}

static bool strict_mode_allows(struct task *task, uint32_t architecture)
{
    int number = (int)task_registers(task)->orig_rax;
    if (architecture == AUDIT_ARCH_X86_64 && (number == SYS_read || number == SYS_write ||
                                              number == SYS_exit || number == SYS_rt_sigreturn))
        return true;
    task_kill(task, SIGKILL);
    return false;
}

bool seccomp_allows_call(struct task *task, uint32_t architecture)
{
    if (task->seccomp_mode != SECCOMP_MODE_FILTER)
        return !task->seccomp_mode || strict_mode_allows(task, architecture);
    uint32_t action = apply_filters(task, architecture, false);
    return action == SECCOMP_RET_TRACE ? seccomp_allows_traced_call(task, architecture)
                                       : action == SECCOMP_RET_ALLOW;
}

bool seccomp_allows_traced_call(struct task *task, uint32_t architecture)
{
    return !task->killed && (int)task_registers(task)->orig_rax >= 0 &&
           (!task->seccomp || apply_filters(task, architecture, true) == SECCOMP_RET_ALLOW);
}

bool seccomp_allows_restored_call(struct task *task)
{
    const struct seccomp_filter *oldest = task->seccomp;
    while (oldest && oldest->previous)
        oldest = oldest->previous;
    if (!oldest || !oldest->is_profile)
        return true;
    struct linux_seccomp_data call = seccomp_describe_call(task, AUDIT_ARCH_X86_64);
    size_t extent = 0;
    return bpf_run(&oldest->program, BYTES_OF(call), &extent) == SECCOMP_RET_ALLOW ||
           seccomp_allows_call(task, AUDIT_ARCH_X86_64);
}
