/* Has the tasks of a new machine make the calls of a script (line.h), and halts it. */
#pragma once

#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"

struct script {
    struct bytes text;
    const struct surroundings *surroundings; /* may be NULL */

    /* Optional: one fault, counted from the first line or, if there is none, from the boot. */
    bool injects;
    enum fault_kind kind;
    uint64_t spared;
};

/* Gives whether that fault came to pass. With FUZZ_VERBOSE set it logs each call. */
bool script_run(const struct script *script);
