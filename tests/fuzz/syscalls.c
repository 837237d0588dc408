/* Calls from several tasks, which switch at every release point. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/script.h"

void fuzz_set_up(void)
{
}

void fuzz_one(struct bytes input)
{
    script_run(&(struct script){.text = input});
}
