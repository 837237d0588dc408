/* Writes guest calls to the debug log: a line as each begins, and a line as it returns. */
#pragma once

#include <stdint.h>

struct task;

enum { CALL_ARGUMENTS_MAX = 6 };

struct call {
    int number;
    uint64_t arguments[CALL_ARGUMENTS_MAX];
};

/* Both read guest memory, so they may block. */
void trace_entry(struct task *task, const struct call *call);
void trace_result(struct task *task, const struct call *call, int64_t result);
