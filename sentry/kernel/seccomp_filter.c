#include "sentry/kernel/seccomp_filter.h"

#include <linux/seccomp.h>

#include "sentry/core/image.h"

struct seccomp_filter *seccomp_filter_take(struct seccomp_filter *filter)
{
    if (filter)
        refcount_take(&filter->references);
    return filter;
}

void seccomp_filter_put(struct seccomp_filter *filter)
{
    while (filter && refcount_drop(&filter->references)) {
        AUTO_FREE struct seccomp_filter *unused = filter;
        heap_free(unused->program.instructions);
        filter = unused->previous;
    }
}

size_t seccomp_filter_count(const struct task *task)
{
    size_t count = 0;
    for (const struct seccomp_filter *filter = task->seccomp; filter; filter = filter->previous)
        count++;
    return count;
}

struct seccomp_filter *seccomp_filter_create(size_t length)
{
    AUTO_FREE struct seccomp_filter *filter = NEW(struct seccomp_filter);
    if (!filter)
        return NULL;
    filter->references = REFCOUNT_ONE;
    filter->program =
        (struct bpf_program){NEW_ARRAY(struct linux_filter_instruction, length), length};
    return filter->program.instructions ? MOVE(filter) : NULL;
}

size_t seccomp_chain_cost(const struct seccomp_filter *filter)
{
    size_t cost = 0;
    for (; filter; filter = filter->previous)
        cost += filter->program.length + FILTER_OVERHEAD;
    return cost;
}

int seccomp_make_profile(const struct bpf_program *program, struct seccomp_filter **profile)
{
    TRY(bpf_check(program, sizeof(struct linux_seccomp_data)));
    struct seccomp_filter *filter = seccomp_filter_create(program->length);
    if (!filter)
        return -ENOMEM;
    span_copy(instructions_of(&filter->program), span_bytes(instructions_of(program)));
    filter->is_profile = true;
    *profile = filter;
    return 0;
}

static int describe_filter(struct image *image, struct seccomp_filter **filter)
{
    size_t length =
        image_count(image, *filter ? (*filter)->program.length : 0, BPF_INSTRUCTIONS_MAX);
    TRY(image_require(image, length, "seccomp filter"));
    if (!*filter && !(*filter = seccomp_filter_create(length)))
        return -ENOMEM;
    VISIT(image, (*filter)->logs);
    image_span(image, instructions_of(&(*filter)->program));
    return image_require(image,
                         bpf_check(&(*filter)->program, sizeof(struct linux_seccomp_data)) == 0,
                         "seccomp filter");
}

static int seccomp_filter_visit(struct image *image, struct seccomp_filter **object);
DEFINE_VISIT(seccomp_filter, describe_filter, seccomp_filter_take, seccomp_filter_put);

/* Oldest first, so that a loaded chain cannot lead back to itself. */
static int save_chain(struct image *image, const struct task *task)
{
    AUTO_FREE struct seccomp_filter **chain =
        NEW_ARRAY(struct seccomp_filter *, seccomp_filter_count(task) + 1);
    if (!chain)
        return -ENOMEM;
    size_t count = 1; /* the first stays NULL, and ends it */
    for (struct seccomp_filter *filter = task->seccomp; filter && !filter->is_profile;
         filter = filter->previous)
        chain[count++] = filter;
    while (count)
        seccomp_filter_visit(image, &chain[--count]);
    return image->error;
}

static int load_chain(struct image *image, struct task *task)
{
    for (size_t cost = 0;;) {
        OWNED(seccomp_filter) filter = NULL;
        seccomp_filter_visit(image, &filter);
        if (!filter)
            return image->error;
        cost += filter->program.length + FILTER_OVERHEAD;
        TRY(image_require(image,
                          cost <= CHAIN_INSTRUCTIONS_MAX + FILTER_OVERHEAD &&
                              (!filter->is_chained || filter->previous == task->seccomp),
                          "chain of seccomp filters"));
        if (!filter->is_chained)
            filter->previous = seccomp_filter_take(task->seccomp);
        filter->is_chained = true;
        seccomp_filter_put(task->seccomp);
        task->seccomp = MOVE(filter);
    }
}

int seccomp_visit(struct image *image, struct task *task, struct seccomp_filter *profile)
{
    bool strict = image_unsigned(image, task->seccomp_mode == SECCOMP_MODE_STRICT, true);
    if (!image->loading)
        return save_chain(image, task);
    task->seccomp = seccomp_filter_take(profile);
    TRY(load_chain(image, task));
    if (strict && task->seccomp)
        return image_fail(image, -EPERM,
                          "thread %d is in seccomp's strict mode, which no profile can join",
                          task->tid);
    task->seccomp_mode = strict ? SECCOMP_MODE_STRICT : task->seccomp ? SECCOMP_MODE_FILTER : 0;
    return 0;
}
