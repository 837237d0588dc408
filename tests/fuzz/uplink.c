/* The Sentry's end of the socket protocol, against a network Gofer that lies. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/script.h"

void fuzz_set_up(void)
{
}

void fuzz_one(struct bytes input)
{
    script_run(&(struct script){.text = input, .surroundings = &network_peer});
}
