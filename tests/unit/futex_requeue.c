/* A requeue reads its word with the kernel lock released. These tests act in that moment. */
#include "sentry/kernel/futex_queue.h"
#include "tests/unit/fiber_test.h"

#define FROM ((struct futex_word){{0x10000}, false})
#define TO ((struct futex_word){{0x10004}, false})

struct world {
    struct futex_table table;
    struct kernel kernel;
    struct task task;
    struct user_memory memory;
    uint32_t word;
    void (*after_read)(struct world *world);
    struct futex_waiter early, late;
};

static int64_t read_word(struct user_memory *memory, struct context *context, uaddr from,
                         struct span to)
{
    (void)context, (void)from;
    struct world *world = CONTAINER_OF(memory, struct world, memory);
    size_t length = span_copy(to, BYTES_OF(world->word));
    world->after_read(world);
    return (int64_t)length;
}

static void add_waiter(struct world *world, struct futex_waiter *waiter)
{
    *waiter = (struct futex_waiter){.task = &world->task, .bitset = FUTEX_ANY_BIT};
    ck_assert_int_eq(futex_key(&world->task, FROM, &waiter->key), 0);
    futex_enqueue(&world->table, waiter);
}

/* Has one waiter, and asks for all to be moved if the word is zero. */
static int requeue(struct world *world, void (*after_read)(struct world *world))
{
    struct caller *outer = caller_current();
    *world = (struct world){.kernel.futexes = &world->table,
                            .task = {.kernel = &world->kernel, .caller = *outer},
                            .memory.read = read_word,
                            .after_read = after_read};
    world->task.caller.memory = &world->memory;
    caller_enter(&world->task.caller);
    add_waiter(world, &world->early);
    int result = futex_requeue(&world->task,
                               &(struct futex_transfer){FROM, TO, 0, INT32_MAX, &(uint32_t){0}});
    caller_enter(outer);
    return result;
}

static void change_and_wait(struct world *world)
{
    if (world->word++ == 0)
        add_waiter(world, &world->late);
}

static void wake_the_target(struct world *world)
{
    ck_assert_int_eq(futex_wake(&world->task, TO.address, false, 1, FUTEX_ANY_BIT), 0);
}

static void change_and_wake_the_target(struct world *world)
{
    world->word = 1;
    wake_the_target(world);
}

FIBER_TEST(a_waiter_for_a_later_value_stays)
{
    struct world world;
    ck_assert_int_eq(requeue(&world, change_and_wait), 1);
    ck_assert(world.early.was_moved && !world.late.was_moved);
}

FIBER_TEST(a_wake_for_a_later_value_fails_the_comparison)
{
    struct world world;
    ck_assert_int_eq(requeue(&world, change_and_wake_the_target), -EAGAIN);
    ck_assert(tree_is_linked(&world.early.link) && !world.early.was_moved);
}

FIBER_TEST(wakes_without_pause_are_not_missed)
{
    struct world world;
    ck_assert_int_eq(requeue(&world, wake_the_target), 1);
    ck_assert(!tree_is_linked(&world.early.link));
}

UNIT_MAIN("futex_requeue", a_waiter_for_a_later_value_stays,
          a_wake_for_a_later_value_fails_the_comparison, wakes_without_pause_are_not_missed)
