#include "platform/platform.h"

#include <errno.h>

static const struct platform_operations *operations_of(const struct context *context)
{
    return context->space->platform->operations;
}

int platform_new_space(struct platform *platform, struct context **first)
{
    return platform->operations->new_space(platform, first);
}

void space_release(struct space *space)
{
    space->platform->operations->release_space(space);
}

int64_t space_read(struct space *space, uaddr from, struct span to)
{
    return space->platform->operations->read_space(space, from, to);
}

int64_t space_write(struct space *space, uaddr to, struct bytes from)
{
    return space->platform->operations->write_space(space, to, from);
}

struct cpu_time space_time(struct space *space)
{
    return space->platform->operations->space_time(space);
}

int space_host_id(struct space *space)
{
    return space->platform->operations->host_id(space);
}

void space_barrier(struct space *space)
{
    space->platform->operations->barrier(space);
}

int context_fork(struct context *context, struct context **child)
{
    TRY(operations_of(context)->fork(context, child));
    (*child)->registers = context->registers;
    return 0;
}

int context_new_thread(struct context *context, struct context **thread)
{
    struct fpu_state state = {0};
    TRY(context_get_fpu(context, &state));
    TRY(operations_of(context)->new_thread(context, thread));
    (*thread)->registers = context->registers;
    operations_of(context)->set_fpu(*thread, &state);
    return 0;
}

void context_release(struct context *context)
{
    context->lost = NULL;
    operations_of(context)->release(context);
}

void context_run(struct context *context, struct stop *stop)
{
    operations_of(context)->run(context, stop);
}

void context_interrupt(struct context *context)
{
    operations_of(context)->interrupt(context);
}

void context_doom(struct context *context)
{
    if (operations_of(context)->doom)
        operations_of(context)->doom(context);
}

void context_rest(struct context *context)
{
    if (operations_of(context)->rest)
        operations_of(context)->rest(context);
}

int64_t context_running_time(struct context *context)
{
    return operations_of(context)->running_time(context);
}

int context_get_fpu(struct context *context, struct fpu_state *state)
{
    return operations_of(context)->get_fpu(context, state);
}

static uint32_t supported_mxcsr_bits(void)
{
    static _Alignas(16) struct fpu_state probe;
    if (!probe.mxcsr_mask)
        __asm__("fxsave64 %0" : "=m"(probe));
    return probe.mxcsr_mask;
}

int context_set_fpu(struct context *context, const struct fpu_state *state)
{
    if (state->mxcsr & ~supported_mxcsr_bits() ||
        state->features_present & ~context->space->platform->fpu_features)
        return -EINVAL;
    for (size_t index = 0; index < ARRAY_LENGTH(state->header_reserved); index++) {
        if (state->header_reserved[index])
            return -EINVAL;
    }
    operations_of(context)->set_fpu(context, state);
    return 0;
}

void context_reset_fpu(struct context *context)
{
    static const struct fpu_state initial = {.control_word = X87_INITIAL_CONTROL_WORD,
                                             .mxcsr = MXCSR_INITIAL};
    operations_of(context)->set_fpu(context, &initial);
}

int context_change_memory(struct context *context, const struct memory_change *changes,
                          size_t count, size_t *done)
{
    CHECK(count <= MEMORY_CHANGES_MAX);
    *done = 0;
    return operations_of(context)->change_memory(context, changes, count, done);
}

int context_compare_exchange(struct context *context, uaddr address, size_t width,
                             uint64_t *expected, uint64_t desired)
{
    CHECK(width == sizeof(uint32_t) || width == sizeof(uint64_t));
    struct urange range;
    if (!urange_make(address, width, &range) ||
        !urange_contains(context->space->platform->guest_range, range))
        return -EFAULT;
    return operations_of(context)->compare_exchange(context, address, width, expected, desired);
}

struct bytes context_read_ahead(struct context *context, uaddr from)
{
    if (!operations_of(context)->read_ahead)
        return (struct bytes){0};
    return operations_of(context)->read_ahead(context, from);
}

struct span context_room_behind(struct context *context)
{
    const struct platform_operations *operations = operations_of(context);
    return operations->room_behind ? operations->room_behind(context) : (struct span){0};
}

bool context_write_behind(struct context *context, uaddr to, struct bytes from)
{
    return operations_of(context)->write_behind &&
           operations_of(context)->write_behind(context, to, from);
}

int context_flush(struct context *context)
{
    return operations_of(context)->flush ? operations_of(context)->flush(context) : 0;
}
