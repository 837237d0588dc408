/* Has the tasks of a new machine make the calls of a script (line.h), and halts it. */
#pragma once

#include "tests/fuzz/sentry/peers.h"
#include "tests/fuzz/sentry/simulation.h"
#include "tests/unit/memory_store.h"

struct script {
    struct bytes text;
    const struct surroundings *surroundings; /* may be NULL */

    /* Optional: one fault, counted from a "restore", else the first line, else the boot. */
    bool injects;
    enum fault_kind kind;
    uint64_t spared;

    struct memory_store *origin; /* optional: an image, however corrupt, to start from */
    struct memory_store *result; /* optional: gets a checkpoint that follows the last line */
};

/* Gives whether that fault came to pass. With FUZZ_VERBOSE set it logs each call. */
bool script_run(const struct script *script);

/* Those that an input's first byte chooses. */
const struct surroundings *script_surroundings(uint8_t choice);
