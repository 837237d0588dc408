/* Signal frames and alternate stacks. */
#include "abi/x86_64/signal_frame.h"
#include "sentry/core/usercopy.h"
#include "sentry/kernel/delivery.h"

// clang-format off
#define SAVED_REGISTERS(EACH) \
    EACH(r8) EACH(r9) EACH(r10) EACH(r11) EACH(r12) EACH(r13) EACH(r14) EACH(r15) EACH(rdi) \
    EACH(rsi) EACH(rbp) EACH(rbx) EACH(rdx) EACH(rax) EACH(rcx) EACH(rsp) EACH(rip)
// clang-format on

/* A frame and the state above it, as they lie on the stack, so that one copy moves both. */
struct stack_image {
    struct linux_signal_frame frame;
    uint8_t gap[16];
    struct fpu_state fpu;
    uint32_t room_for_magic;
};
_Static_assert(offsetof(struct stack_image, fpu) % 16 == 8, "the alignment after a call");

static bool stack_holds(const struct linux_stack *stack, uint64_t pointer)
{
    return pointer > stack->base.va && pointer - stack->base.va <= stack->size;
}

/* A stack that disarms itself is never in use: it would not be installed then. */
static bool on_alternate_stack(struct task *task, uint64_t pointer)
{
    const struct linux_stack *stack = &task->signals.alternate_stack;
    return !(stack->flags & LINUX_SS_AUTODISARM) && stack_holds(stack, pointer);
}

struct linux_stack alternate_stack_get(struct task *task)
{
    struct linux_stack stack = task->signals.alternate_stack;
    stack.flags &= LINUX_SS_AUTODISARM;
    if (!stack.size)
        stack.flags |= SS_DISABLE;
    else if (on_alternate_stack(task, task_registers(task)->rsp))
        stack.flags |= SS_ONSTACK;
    return stack;
}

int alternate_stack_set(struct task *task, struct linux_stack stack)
{
    if (on_alternate_stack(task, task_registers(task)->rsp))
        return -EPERM;
    uint32_t mode = stack.flags & ~LINUX_SS_AUTODISARM;
    if (mode != 0 && mode != SS_ONSTACK && mode != SS_DISABLE)
        return -EINVAL;
    if (mode == SS_DISABLE)
        stack = (struct linux_stack){.flags = stack.flags};
    else if (stack.size < LINUX_MINSIGSTKSZ)
        return -ENOMEM;
    stack.padding = 0;
    task->signals.alternate_stack = stack;
    return 0;
}

static size_t image_length(const struct platform *platform)
{
    return offsetof(struct stack_image, fpu) + platform->fpu_bytes + sizeof(uint32_t);
}

static struct span closing_magic_of(struct stack_image *image, size_t fpu_bytes)
{
    return span_slice(SPAN_OF(*image), offsetof(struct stack_image, fpu) + fpu_bytes,
                      sizeof(uint32_t));
}

static int place_frame(struct task *task, const struct linux_sigaction *action, uaddr *frame)
{
    const struct linux_stack *stack = &task->signals.alternate_stack;
    uint64_t top = task_registers(task)->rsp - RED_ZONE_BYTES;
    bool confined = on_alternate_stack(task, task_registers(task)->rsp);
    if (action->flags & SA_ONSTACK && stack->size && !on_alternate_stack(task, top)) {
        top = stack->base.va + stack->size;
        confined = true;
    }
    uint64_t fpu = top - task->kernel->platform->fpu_bytes - sizeof(uint32_t);
    *frame = uaddr_make(fpu - fpu % XSAVE_ALIGNMENT - offsetof(struct stack_image, fpu));
    return confined && !stack_holds(stack, frame->va) ? -EFAULT : 0;
}

static int save_fpu(struct task *task, struct stack_image *image)
{
    const struct platform *platform = task->kernel->platform;
    TRY(context_get_fpu(task->caller.context, &image->fpu));
    struct linux_xsave_description description = {
        .magic = XSAVE_OPENING_MAGIC,
        .bytes_with_magic = platform->fpu_bytes + sizeof(uint32_t),
        .features = platform->fpu_features,
        .bytes = platform->fpu_bytes,
    };
    uint32_t magic = XSAVE_CLOSING_MAGIC;
    span_copy(SPAN_OF(image->fpu.software), BYTES_OF(description));
    span_copy(closing_magic_of(image, platform->fpu_bytes), BYTES_OF(magic));
    image->fpu.features_present |= XSAVE_LEGACY_FEATURES; /* a handler may edit those fields */
    return 0;
}

static struct linux_ucontext save_context(struct task *task, uaddr frame, signal_set mask)
{
    const struct cpu_registers *registers = task_registers(task);
    const struct task_signals *signals = &task->signals;
#define SAVE(name) .name = registers->name,
    return (struct linux_ucontext){
        .flags = LINUX_UC_FP_XSTATE | LINUX_UC_SIGCONTEXT_SS | LINUX_UC_STRICT_RESTORE_SS,
        .stack = signals->alternate_stack,
        .machine = {.rflags = registers->rflags,
                    .cs = USER_CODE_SEGMENT,
                    .ss = USER_DATA_SEGMENT,
                    .error_code = signals->error_code,
                    .trap_number = signals->trap_number,
                    .old_mask = mask,
                    .fault_address = signals->fault_address,
                    .fpu_state = uaddr_add(frame, offsetof(struct stack_image, fpu)),
                    SAVED_REGISTERS(SAVE)},
        .mask = mask,
    };
#undef SAVE
}

int frame_push(struct task *task, const struct linux_siginfo *info,
               const struct linux_sigaction *action, signal_set mask)
{
    if (!(action->flags & LINUX_SA_RESTORER))
        return -EFAULT;
    uaddr frame;
    TRY(place_frame(task, action, &frame));
    struct stack_image image = {.frame = {.return_address = action->restorer,
                                          .context = save_context(task, frame, mask),
                                          .info.kept = *info}};
    TRY(save_fpu(task, &image));
    TRY(copy_out(frame, bytes_up_to(BYTES_OF(image), image_length(task->kernel->platform))));
    /* Another thread could protect the stack first, and no result would tell of the lost write. */
    if (task->process->live_threads > 1 || task->process->shares_memory)
        TRY(copy_synchronize());

    struct cpu_registers *registers = task_registers(task);
    registers->rdi = (uint64_t)info->signal;
    registers->rsi = frame.va + offsetof(struct linux_signal_frame, info);
    registers->rdx = frame.va + offsetof(struct linux_signal_frame, context);
    registers->rax = 0;
    registers->rip = action->handler.va;
    registers->rsp = frame.va;
    registers->rflags &= ~(uint64_t)(RFLAGS_DIRECTION | RFLAGS_TRAP | RFLAGS_RESUME);
    registers->cs = USER_CODE_SEGMENT;
    context_reset_fpu(task->caller.context);
    if (task->signals.alternate_stack.flags & LINUX_SS_AUTODISARM)
        task->signals.alternate_stack = (struct linux_stack){.flags = SS_DISABLE};
    return 0;
}

/* Which components the `length` bytes of state hold. Without both marks, only the legacy ones. */
static uint64_t saved_features(struct stack_image *image, size_t length)
{
    struct linux_xsave_description description;
    span_copy(SPAN_OF(description), BYTES_OF(image->fpu.software));
    if (description.magic != XSAVE_OPENING_MAGIC || description.bytes < XSAVE_MINIMUM_BYTES ||
        description.bytes > description.bytes_with_magic ||
        description.bytes > length - sizeof(uint32_t))
        return 0;
    uint32_t magic;
    span_copy(SPAN_OF(magic), span_bytes(closing_magic_of(image, description.bytes)));
    return magic == XSAVE_CLOSING_MAGIC ? description.features : 0;
}

/* `image` already has `length` bytes from `frame`. */
static int restore_fpu(struct task *task, struct stack_image *image, uaddr frame, size_t length)
{
    const size_t offset = offsetof(struct stack_image, fpu);
    uaddr saved = image->frame.context.machine.fpu_state;
    if (uaddr_is_null(saved)) {
        context_reset_fpu(task->caller.context);
        return 0;
    }
    if (saved.va != frame.va + offset) {
        struct span whole = span_up_to(SPAN_OF(*image), image_length(task->kernel->platform));
        length = offset + (size_t)TRY(copy_in_partly(span_after(whole, offset), saved));
    }
    if (length < offset + FPU_LEGACY_BYTES)
        return -EFAULT;
    uint64_t features = saved_features(image, length - offset);
    if (features) {
        image->fpu.features_present &= features;
    } else {
        image->fpu.features_present = XSAVE_LEGACY_FEATURES;
        span_zero(SPAN_OF(image->fpu.header_reserved));
    }
    return context_set_fpu(task->caller.context, &image->fpu);
}

int frame_pop(struct task *task)
{
    struct cpu_registers *registers = task_registers(task);
    uaddr frame = uaddr_make(registers->rsp - sizeof(uaddr));
    struct stack_image image = {0};
    struct span whole = span_up_to(SPAN_OF(image), image_length(task->kernel->platform));
    size_t length = (size_t)TRY(copy_in_partly(whole, frame));
    if (length < offsetof(struct linux_signal_frame, info))
        return -EFAULT;

    const struct linux_ucontext *context = &image.frame.context;
    signal_set_mask(task, context->mask);
    task->restart.kind = RESTART_NOTHING;
#define RESTORE(name) registers->name = context->machine.name;
    SAVED_REGISTERS(RESTORE)
#undef RESTORE
    registers_set_flags(registers, context->machine.rflags);
    registers->orig_rax = NOT_A_SYSCALL;
    TRY(restore_fpu(task, &image, frame, length));
    alternate_stack_set(task, context->stack); /* as on Linux, one that is refused is no error */
    return 0;
}
