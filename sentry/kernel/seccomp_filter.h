/* A chain of seccomp filters, newest first. Tasks share its older part. */
#pragma once

#include "sentry/kernel/seccomp.h"

/* A task's filters may have this many instructions together, and each counts for a few more. */
enum { CHAIN_INSTRUCTIONS_MAX = 32768, FILTER_OVERHEAD = 4 };

enum { REMEMBERED_CALLS = 512 };

struct seccomp_filter {
    struct refcount references;
    struct seccomp_filter *previous;
    struct bpf_program program;
    bool logs;
    bool is_profile; /* the container's, which comes before all others and is not saved */
    bool is_chained; /* while loading: `previous` has been set */
    /* The native calls that it and those before it were seen to allow on their number alone. */
    bool always_allows[REMEMBERED_CALLS];
};

static inline struct span instructions_of(const struct bpf_program *program)
{
    return span_make(program->instructions, program->length * sizeof(*program->instructions));
}

/* With room for the instructions, or NULL. */
struct seccomp_filter *seccomp_filter_create(size_t length);

/* What it counts for against CHAIN_INSTRUCTIONS_MAX. Accepts NULL. */
size_t seccomp_chain_cost(const struct seccomp_filter *filter);
