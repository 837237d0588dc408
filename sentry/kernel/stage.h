/*
 * The points at which a task can wait for others with nothing on its fiber's stack that matters, so
 * that a fresh fiber can take over there after a restore.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The numbers stand in images. */
enum stage_point {
    STAGE_BETWEEN_CALLS,
    STAGE_UNWOUND, /* by the freezer; `value` is what the call gave */
    STAGE_VFORK,   /* `value` is the child's id */

    /* These are only reached in a stop for the tracer. */
    STAGE_SIGNAL,
    STAGE_CALL_ENTRY,
    STAGE_CALL_FILTERED, /* for SECCOMP_RET_TRACE */
    STAGE_CALL_DONE,     /* `value` is its result */
    STAGE_CALL_EXIT,     /* or the entry to one that is skipped */
    STAGE_EXIT,
};

struct stage {
    enum stage_point point;
    int64_t value;
    bool foreign_call;  /* the call came through a 32-bit entry point */
    bool awaits_tracer; /* it was loaded in a stop for its tracer */
};
