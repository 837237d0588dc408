/* Every operation that may block on a real platform yields here, so tests meet those races. */
#include "platform/fake/fake.h"

#include <errno.h>

#include "platform/fake/memory.h"
#include "platform/sched/sched.h"

enum { LOWEST_ADDRESS = 0x10000, X87_AND_SSE = 3 };

struct fake_platform {
    struct platform platform;
    fake_guest *guest;
    void *argument;
};

struct fake_space {
    struct space space;
    struct fake_memory memory;
};

struct fake_context {
    struct context context;
    struct fpu_state fpu;
    struct fiber *runner; /* while it runs */
    bool interrupted;
};

static struct fake_memory *memory_of(struct space *space)
{
    return &CONTAINER_OF(space, struct fake_space, space)->memory;
}

static struct fake_context *fake_of(struct context *context)
{
    return CONTAINER_OF(context, struct fake_context, context);
}

static int add_context(struct space *space, struct context **added)
{
    struct fake_context *context = NEW(struct fake_context);
    if (!context)
        return -ENOMEM;
    context->context.space = space;
    *added = &context->context;
    return 0;
}

static void release_space(struct space *space)
{
    fake_memory_clear(memory_of(space));
    heap_free(CONTAINER_OF(space, struct fake_space, space));
}

static int new_space(struct platform *platform, struct context **first)
{
    fiber_yield();
    AUTO_FREE struct fake_space *space = NEW(struct fake_space);
    if (!space)
        return -ENOMEM;
    space->space.platform = platform;
    TRY(add_context(&space->space, first));
    space = NULL;
    return 0;
}

static int64_t read_space(struct space *space, uaddr from, struct span to)
{
    fiber_yield();
    return fake_memory_move(memory_of(space), from, to, false);
}

static int64_t write_space(struct space *space, uaddr to, struct bytes from)
{
    fiber_yield();
    return fake_memory_move(memory_of(space), to, span_make((void *)from.data, from.length), true);
}

/* No guest code runs, so it takes no time. */
static struct cpu_time time_of_space(struct space *space)
{
    (void)space;
    return (struct cpu_time){0};
}

static int64_t running_time(struct context *context)
{
    return time_of_space(context->space).user;
}

static int host_id(struct space *space)
{
    (void)space;
    return 0;
}

static void barrier(struct space *space)
{
    (void)space;
    fiber_yield();
}

static void release(struct context *context)
{
    heap_free(fake_of(context));
}

static int fork_space(struct context *context, struct context **child)
{
    TRY(new_space(context->space->platform, child));
    struct space *space = (*child)->space;
    fake_of(*child)->fpu = fake_of(context)->fpu;
    int result = fake_memory_fork(memory_of(context->space), memory_of(space));
    if (result < 0) {
        release(*child);
        release_space(space);
    }
    return result;
}

static int new_thread(struct context *context, struct context **thread)
{
    fiber_yield();
    return add_context(context->space, thread);
}

static void run(struct context *context, struct stop *stop)
{
    struct fake_platform *fake =
        CONTAINER_OF(context->space->platform, struct fake_platform, platform);
    struct fake_context *own = fake_of(context);
    *stop = (struct stop){.reason = STOP_INTERRUPT};
    own->runner = fiber_current();
    fiber_yield();
    if (own->interrupted)
        context->registers.orig_rax = NOT_A_SYSCALL;
    else
        fake->guest(context, stop, fake->argument);
    own->runner = NULL;
    own->interrupted = false;
}

static void interrupt(struct context *context)
{
    struct fake_context *own = fake_of(context);
    own->interrupted = own->runner;
    if (own->runner)
        fiber_wake(own->runner);
}

bool fake_is_interrupted(struct context *context)
{
    return fake_of(context)->interrupted;
}

static int get_fpu(struct context *context, struct fpu_state *state)
{
    fiber_yield();
    span_copy(span_make(state, context->space->platform->fpu_bytes),
              BYTES_OF(fake_of(context)->fpu));
    return 0;
}

static void set_fpu(struct context *context, const struct fpu_state *state)
{
    span_copy(SPAN_OF(fake_of(context)->fpu),
              bytes_make(state, context->space->platform->fpu_bytes));
}

static int change_memory(struct context *context, const struct memory_change *changes, size_t count,
                         size_t *done)
{
    for (; *done < count; ++*done) {
        fiber_yield();
        TRY(fake_memory_change(memory_of(context->space), &changes[*done]));
    }
    return 0;
}

static int compare_exchange(struct context *context, uaddr address, size_t width,
                            uint64_t *expected, uint64_t desired)
{
    fiber_yield();
    struct fake_memory *memory = memory_of(context->space);
    uint64_t found = 0;
    if (fake_memory_move(memory, address, span_make(&found, width), false) != (int64_t)width)
        return -EFAULT;
    uint64_t stored = found == *expected ? desired : found;
    if (fake_memory_move(memory, address, span_make(&stored, width), true) != (int64_t)width)
        return -EFAULT;
    *expected = found;
    return 0;
}

/* Every copy is made at once, so there is nothing to store. */
static int flush(struct context *context)
{
    (void)context;
    fiber_yield();
    return 0;
}

static const struct platform_operations operations = {
    .new_space = new_space,
    .release_space = release_space,
    .read_space = read_space,
    .write_space = write_space,
    .space_time = time_of_space,
    .host_id = host_id,
    .barrier = barrier,
    .fork = fork_space,
    .new_thread = new_thread,
    .release = release,
    .run = run,
    .interrupt = interrupt,
    .running_time = running_time,
    .get_fpu = get_fpu,
    .set_fpu = set_fpu,
    .change_memory = change_memory,
    .compare_exchange = compare_exchange,
    .flush = flush,
};

struct platform *fake_platform_create(fake_guest *guest, void *argument)
{
    struct fake_platform *fake = NEW(struct fake_platform);
    if (!fake)
        return NULL;
    *fake = (struct fake_platform){{.operations = &operations,
                                    .guest_range = {LOWEST_ADDRESS, USER_ADDRESS_END},
                                    .fpu_features = X87_AND_SSE,
                                    .fpu_bytes = offsetof(struct fpu_state, extended)},
                                   guest,
                                   argument};
    return &fake->platform;
}

void fake_platform_destroy(struct platform *platform)
{
    heap_free(CONTAINER_OF(platform, struct fake_platform, platform));
}
