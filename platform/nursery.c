#include "platform/nursery.h"

#include <errno.h>

#include "platform/sched/sched.h"

struct customer {
    struct list_link link;
    struct fiber *fiber;
    struct context *first;
    int error;
};

static void discard(struct context *context)
{
    struct space *space = context->space;
    context_release(context);
    space_release(space);
}

/* A warm space that the host has ended is left without an owner. */
static void note_loss(void *owner)
{
    struct context *context = owner;
    context->owner = NULL;
    context->lost = NULL;
}

static void breed_one(struct nursery *nursery, struct context *zygote)
{
    struct context *first = NULL;
    int error = nursery->operations.fork(zygote, &first);
    struct customer *customer = LIST_POP(&nursery->customers, struct customer, link);
    if (customer) {
        customer->first = first;
        customer->error = error;
        fiber_wake(customer->fiber);
    } else if (first) {
        first->lost = note_loss;
        first->owner = first;
        nursery->warm[nursery->warm_count++] = first;
    }
    nursery->wants_more = !error && nursery->warm_count < WARM_SPACES;
}

static void breed(void *argument)
{
    struct nursery *nursery = argument;
    struct context *zygote = nursery->zygote;
    while (nursery->is_open || !list_is_empty(&nursery->customers)) {
        if (nursery->wants_more || !list_is_empty(&nursery->customers)) {
            breed_one(nursery, zygote);
        } else {
            context_rest(zygote);
            fiber_park();
        }
    }
    while (nursery->warm_count)
        discard(nursery->warm[--nursery->warm_count]);
    discard(zygote);
}

/* The oldest, which is the likeliest to have started. */
static struct context *take_warm(struct nursery *nursery)
{
    while (nursery->warm_count) {
        struct context *first = nursery->warm[0];
        for (size_t index = 1; index < nursery->warm_count; index++)
            nursery->warm[index - 1] = nursery->warm[index];
        nursery->warm_count--;
        if (first->owner) {
            note_loss(first);
            return first;
        }
        discard(first);
    }
    return NULL;
}

static int new_space(struct platform *platform, struct context **first)
{
    struct nursery *nursery = CONTAINER_OF(platform, struct nursery, platform);
    if (!nursery->is_open)
        return -ESRCH;
    struct customer customer = {.fiber = fiber_current(), .first = take_warm(nursery)};
    nursery_warm_up(nursery);
    if (!customer.first) {
        list_append(&nursery->customers, &customer.link);
        while (list_is_linked(&customer.link))
            fiber_park();
    }
    if (!customer.first)
        return customer.error;
    *first = customer.first;
    return 0;
}

int nursery_open(struct nursery *nursery, struct context *zygote)
{
    nursery->breeder = fiber_spawn(breed, nursery);
    if (!nursery->breeder)
        return -ENOMEM;
    nursery->zygote = zygote;
    nursery->is_open = true;
    nursery->platform = *zygote->space->platform;
    nursery->operations = *nursery->platform.operations;
    nursery->operations.new_space = new_space;
    nursery->platform.operations = &nursery->operations;
    return 0;
}

void nursery_warm_up(struct nursery *nursery)
{
    nursery->wants_more = nursery->warm_count < WARM_SPACES;
    fiber_wake(nursery->breeder);
}

void nursery_close(struct nursery *nursery)
{
    if (nursery->is_open)
        fiber_wake(nursery->breeder);
    nursery->is_open = false;
}
