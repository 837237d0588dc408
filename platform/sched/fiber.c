/* Fibers: their stacks, the run queue and the switch between them. */
#include <sys/mman.h>

#include "abi/linux/address.h"
#include "platform/base/syscall.h"
#include "platform/sched/internal.h"

#ifdef RACE_FINDING_BUILD
#include <sanitizer/tsan_interface.h>
#elif defined(INSTRUMENTED_BUILD)
#include <sanitizer/asan_interface.h>
#define CHECKS_ADDRESSES
#endif

enum {
    /* Above the largest frame that the build allows, so that no frame steps over it. */
    GUARD_BYTES = 128 * 1024,
    STACK_CHARGE = 32 * 1024, /* what a stack usually has resident */
    SPARE_STACKS_MAX = 16,
    SAVED_REGISTERS = 6,
};

enum fiber_state { FIBER_RUNNABLE, FIBER_RUNNING, FIBER_PARKED, FIBER_FINISHED };

struct fiber {
    struct execution execution;
    struct execution *home;
    struct list_link queued;
    enum fiber_state state;
    bool woken;
    struct budget *budget;       /* in force while it runs */
    struct budget *stack_budget; /* charged for its stack */
    void *local;
    void (*entry)(void *argument);
    void *argument;
};

static struct fiber *running;
static struct list run_queue;
static uint8_t *spare_stacks[SPARE_STACKS_MAX];
static size_t spare_stack_count;

void switch_stack(void **save, void *resume);
__asm__(".text\n"
        ".globl switch_stack\n"
        ".hidden switch_stack\n"
        ".type switch_stack, @function\n"
        "switch_stack:\n"
        "  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi)\n"
        "  mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "  ret\n"
        ".size switch_stack, . - switch_stack\n");

/* Tells the address sanitizer that a switch is over, and learns where a worker's stack is. */
static void finish_switch(void *fake_stack)
{
#ifdef CHECKS_ADDRESSES
    const void *bottom = NULL;
    size_t size = 0;
    __sanitizer_finish_switch_fiber(fake_stack, &bottom, &size);
    if (running && running->state == FIBER_RUNNING)
        running->home->stack = bytes_make(bottom, size);
#else
    (void)fake_stack;
#endif
}

static void switch_execution(struct execution *from, struct execution *to, bool returns)
{
    void *fake_stack = NULL;
#ifdef RACE_FINDING_BUILD
    from->history = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(to->history ?: __tsan_create_fiber(0), 0);
#endif
#ifdef CHECKS_ADDRESSES
    __sanitizer_start_switch_fiber(returns ? &fake_stack : NULL, to->stack.data, to->stack.length);
#else
    (void)returns;
#endif
    switch_stack(&from->stack_pointer, to->stack_pointer);
    finish_switch(fake_stack);
}

static uint8_t *take_stack(void)
{
    if (spare_stack_count)
        return spare_stacks[--spare_stack_count];
    int64_t guard = HOST_SYSCALL(SYS_mmap, NULL, GUARD_BYTES + FIBER_STACK_BYTES, PROT_NONE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (guard < 0)
        return NULL;
    uint8_t *stack = (uint8_t *)guard + GUARD_BYTES;
    if (HOST_SYSCALL(SYS_mprotect, stack, FIBER_STACK_BYTES, PROT_READ | PROT_WRITE) == 0)
        return stack;
    HOST_SYSCALL(SYS_munmap, guard, GUARD_BYTES + FIBER_STACK_BYTES);
    return NULL;
}

static void unmap_stack(uint8_t *stack)
{
    HOST_SYSCALL(SYS_munmap, stack - GUARD_BYTES, GUARD_BYTES + FIBER_STACK_BYTES);
}

void fibers_trim(void)
{
    while (spare_stack_count)
        unmap_stack(spare_stacks[--spare_stack_count]);
}

static void give_back_stack(const struct execution *finished)
{
    uint8_t *stack = (uint8_t *)finished->stack.data;
#ifdef RACE_FINDING_BUILD
    __tsan_destroy_fiber(finished->history);
#elif defined(CHECKS_ADDRESSES)
    __asan_unpoison_memory_region(stack, FIBER_STACK_BYTES);
#endif
    if (spare_stack_count < SPARE_STACKS_MAX)
        spare_stacks[spare_stack_count++] = stack;
    else
        unmap_stack(stack);
}

static void leave(enum fiber_state state)
{
    struct fiber *fiber = running;
    CHECK(fiber);
    fiber->state = state;
    switch_execution(&fiber->execution, fiber->home, state != FIBER_FINISHED);
}

static void begin(void)
{
    finish_switch(NULL);
    running->entry(running->argument);
    leave(FIBER_FINISHED);
}

struct fiber *fiber_spawn(void (*entry)(void *argument), void *argument)
{
    AUTO_FREE struct fiber *fiber = NEW(struct fiber);
    if (!fiber || !budget_charge(budget_current(), STACK_CHARGE))
        return NULL;
    uint8_t *stack = take_stack();
    if (!stack) {
        budget_refund(budget_current(), STACK_CHARGE);
        return NULL;
    }
    struct {
        uint64_t registers[SAVED_REGISTERS];
        void (*resume)(void);
        uint64_t no_caller;
    } frame = {.resume = begin};
    struct span top =
        span_after(span_make(stack, FIBER_STACK_BYTES), FIBER_STACK_BYTES - sizeof(frame));
    span_copy(top, BYTES_OF(frame));
    *fiber = (struct fiber){
        .execution = {.stack_pointer = top.data, .stack = bytes_make(stack, FIBER_STACK_BYTES)},
        .budget = budget_current(),
        .stack_budget = budget_current(),
        .entry = entry,
        .argument = argument,
    };
    list_append(&run_queue, &fiber->queued);
    return MOVE(fiber);
}

struct fiber *fiber_current(void)
{
    return running;
}

void *fiber_local(void)
{
    return running ? running->local : NULL;
}

void fiber_set_local(void *local)
{
    running->local = local;
}

void fiber_park(void)
{
    CHECK(running);
    if (running->woken)
        running->woken = false;
    else
        leave(FIBER_PARKED);
}

void fiber_wake(struct fiber *fiber)
{
    if (fiber->state == FIBER_RUNNING) {
        fiber->woken = true;
    } else if (fiber->state == FIBER_PARKED) {
        fiber->state = FIBER_RUNNABLE;
        list_append(&run_queue, &fiber->queued);
    }
}

void fiber_requeue(void)
{
    list_append(&run_queue, &running->queued);
    leave(FIBER_RUNNABLE);
}

struct fiber *fiber_detach(void)
{
    running->budget = budget_current();
    budget_select(NULL);
    return MOVE(running);
}

void fiber_attach(struct fiber *fiber)
{
    running = fiber;
    budget_select(fiber->budget);
}

struct execution *fiber_home(const struct fiber *fiber)
{
    return fiber->home;
}

bool fibers_are_runnable(void)
{
    return !list_is_empty(&run_queue);
}

void fibers_run(struct execution *home)
{
    for (struct fiber *fiber = NULL; (fiber = LIST_POP(&run_queue, struct fiber, queued));) {
        fiber->state = FIBER_RUNNING;
        fiber->home = home;
        fiber_attach(fiber);
        switch_execution(home, &fiber->execution, true);
        fiber_detach();
        if (fiber->state == FIBER_FINISHED) {
            give_back_stack(&fiber->execution);
            budget_refund(fiber->stack_budget, STACK_CHARGE);
            heap_free(fiber);
        }
    }
}
