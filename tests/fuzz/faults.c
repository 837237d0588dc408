/* Runs a script again and again, failing each of its allocations and host calls in turn. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/script.h"

/* A long script is cut off here, so that it is not taken for a hang. */
enum { FAULTS_MAX = 1000 };

void fuzz_set_up(void)
{
}

/* The first byte chooses the surroundings. With nothing after it, the faults hit the boot. */
void fuzz_one(struct bytes input)
{
    struct reader reader = reader_make(input);
    const struct surroundings *surroundings = script_surroundings(read_u8(&reader));
    for (enum fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        struct script script = {reader.rest, surroundings, .injects = true, .kind = kind};
        while (script.spared < FAULTS_MAX && script_run(&script))
            script.spared++;
    }
}
