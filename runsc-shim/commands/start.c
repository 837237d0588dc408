#include "runsc-shim/commands/commands.h"
#include "runsc-shim/lifecycle.h"

static int start(const struct settings *settings, char **arguments)
{
    TRY(options_parse(&start_command.syntax, NO_OPTIONS, arguments));
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    TRY(container_lock(&container));
    return lifecycle_start(&container);
}

const struct command start_command = {
    {"start", "ID", "Run the program of a created container", 1, 1, false}, start};
