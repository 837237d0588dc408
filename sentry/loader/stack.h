/* What a program finds on its stack: arguments, environment and the auxiliary vector. */
#pragma once

#include "sentry/loader/loader.h"

struct stack_contents {
    const struct program *program;
    const struct load_options *options;
    uint64_t bias;             /* added to the program's linked addresses */
    uint64_t interpreter_bias; /* zero without a dynamic linker */
    uint8_t random[16];
};

/* No less than stack_write needs. */
uint64_t stack_bytes_needed(const struct program *program);

/* Fills the stack below `top`, and records it in the layout. May block. */
int stack_write(struct mm *mm, const struct stack_contents *contents, uint64_t top);
