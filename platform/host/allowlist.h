/*
 * A process's host calls as a table. filter_compiler.c is linked with one such table and turns it
 * into BPF at build time. A call that matches no line kills the process.
 */
#pragma once

#include <sys/syscall.h>

#include "platform/base/macros.h"

enum { ARGUMENT_TESTS_MAX = 4 };

/* Holds if `(argument & mask) == value`. */
struct argument_test {
    unsigned index; /* from zero; at most one test of each argument in a line */
    uint64_t mask;
    uint64_t value;
};

/* For an int, of which the host reads 32 bits. */
#define ARGUMENT_IS(index, value) ((struct argument_test){index, UINT32_MAX, (uint32_t)(value)})
#define ARGUMENT_IS_NULL(index) ((struct argument_test){index, UINT64_MAX, 0})
#define ARGUMENT_LACKS(index, bits) ((struct argument_test){index, (uint32_t)(bits), 0})
#define ARGUMENT_WITHIN(index, bits) ((struct argument_test){index, ~(uint32_t)(bits), 0})
#define ARGUMENT_MASKED(index, mask, value) ((struct argument_test){index, mask, value})

/* A line matches if all of its tests hold. Lines for the same call are alternatives. */
struct allowlist_line {
    const char *name;
    int number;
    bool refused; /* the call is not made, and gives -error */
    int error;
    const char *reason;
    struct argument_test tests[ARGUMENT_TESTS_MAX];
};

struct allowlist;

void allowlist_add(struct allowlist *list, struct allowlist_line line);

/* For a traced process: a call that matches no line raises SIGSYS instead. */
void allowlist_trap_others(struct allowlist *list);

/* ALLOW(list, fcntl, "why it is needed", ARGUMENT_IS(1, F_GETFL)) */
#define ALLOW(list, call, why, ...) \
    allowlist_add(list, (struct allowlist_line){#call, SYS_##call, false, 0, why, {__VA_ARGS__}})

/* For a call that the C library tries and can do without. */
#define REFUSE(list, call, error, why) \
    allowlist_add(list, (struct allowlist_line){#call, SYS_##call, true, error, why, {{0}}})

/* Each table defines this. An instrumented build's compiler adds the sanitizers' calls itself. */
void allowlist_describe(struct allowlist *list);
