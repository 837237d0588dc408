#include "sentry/syscalls/dispatch.h"

#include "abi/linux/errno.h"
#include "platform/base/log.h"
#include "sentry/core/caller.h"
#include "sentry/syscalls/handlers.h"
#include "sentry/syscalls/trace.h"

/* Numbers beyond this are reported as one. */
enum { REPORTED_NUMBERS = 1024 };

static int refuse(int number, const char *name, int error)
{
    static bool reported[REPORTED_NUMBERS + 1]; /* like the log, it belongs to the host process */
    size_t index = MIN((size_t)number, (size_t)REPORTED_NUMBERS);
    if (!reported[index])
        log_debug("unimplemented call %s (%d) gives %s", name, number, strerrorname_np(error));
    reported[index] = true;
    return -error;
}

static struct call current_call(void)
{
    const struct cpu_registers *from = &caller_current()->context->registers;
    return (struct call){(int)from->orig_rax,
                         {from->rdi, from->rsi, from->rdx, from->r10, from->r8, from->r9}};
}

static int64_t run_call(struct task *task, const struct call *call)
{
#define HANDLER_ARGUMENT(type, index) , to_##type(call->arguments[index])
#define SYSCALL(number, name, level, caveat, ...) \
    case number:                                  \
        return sys_##name(task EACH_ARGUMENT(HANDLER_ARGUMENT, __VA_ARGS__));
#define ABSENT(number, name, error, reason) \
    case number:                            \
        return refuse(number, #name, error);

    (void)task;
    switch (call->number) {
#include "abi/linux/syscalls.def"
    default:
        return refuse(call->number, "unknown", ENOSYS);
    }
}

int64_t syscall_dispatch(struct task *task)
{
    struct call call = current_call();
    return run_call(task, &call);
}

int64_t syscall_dispatch_traced(struct task *task)
{
    struct call call = current_call();
    trace_entry(task, &call);
    int64_t result = run_call(task, &call);
    trace_result(task, &call, result);
    return result;
}
