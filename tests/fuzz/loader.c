/* The loader: the input is a program, then the file /interpreter that it may name. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/machine.h"
#include "tests/fuzz/sentry/simulation.h"

enum { SWITCHES_MAX = 10000 };

void fuzz_set_up(void)
{
}

/* Whatever was loaded faults at once. */
static void crash(struct context *context, struct stop *stop, void *argument)
{
    (void)argument;
    *stop = (struct stop){STOP_FAULT, .fault.address = uaddr_make(context->registers.rip)};
}

static void load(void *input)
{
    struct reader *pieces = input;
    struct machine machine;
    CHECK(machine_boot(&machine, crash, NULL) == 0);
    CHECK(machine_write_file(&machine, "/input", fuzz_read_piece(pieces)) == 0);
    CHECK(machine_write_file(&machine, "/interpreter", pieces->rest) == 0);
    if (machine_launch(&machine, "/input", 1) == 0)
        simulation_settle(SWITCHES_MAX);
    machine_halt(&machine);
}

void fuzz_one(struct bytes input)
{
    struct reader pieces = reader_make(input);
    simulation_run(load, &pieces);
}
