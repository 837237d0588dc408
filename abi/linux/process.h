/* The arguments of clone3. */
#pragma once

#include "abi/linux/address.h"

struct linux_clone_arguments {
    uint64_t flags;
    uaddr pidfd, child_tid, parent_tid;
    uint64_t exit_signal;
    uaddr stack;
    uint64_t stack_size;
    uint64_t tls;
    uaddr wanted_ids; /* one for each level of pid namespace */
    uint64_t wanted_id_count;
    uint64_t cgroup;
};
_Static_assert(sizeof(struct linux_clone_arguments) == 88, "clone_args");
