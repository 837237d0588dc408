/*
 * A source of empty address spaces: forks of one zygote, of which a few are kept ready. The host
 * gives each what the zygote has, so a container with a nursery of its own has its own cgroup.
 */
#pragma once

#include "platform/base/list.h"
#include "platform/platform.h"

enum { WARM_SPACES = 2 };

struct nursery {
    struct platform platform; /* as the zygote's, but that platform_new_space draws on this */

    /* The rest is private. */
    struct platform_operations operations;
    struct context *zygote;
    bool is_open;
    struct fiber *breeder;
    bool wants_more;
    struct context *warm[WARM_SPACES];
    size_t warm_count;
    struct list customers;
};

/*
 * For a zeroed nursery, which must not move. On success it takes `zygote`, the thread of an empty
 * space, and forks nothing until a space is wanted.
 */
int nursery_open(struct nursery *nursery, struct context *zygote);

/* Has spaces made ahead of need. */
void nursery_warm_up(struct nursery *nursery);

/* Soon ends the zygote and the spaces that nobody took. Its memory must stay. Never blocks. */
void nursery_close(struct nursery *nursery);
