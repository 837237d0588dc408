#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"

static int state(const struct settings *settings, char **arguments)
{
    TRY(options_parse(&state_command.syntax, NO_OPTIONS, arguments));
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    return json_print(container_describe(&container), true);
}

const struct command state_command = {
    {"state", "ID", "Print a container's state as JSON", 1, 1, false}, state};
