#include "runsc-shim/commands/commands.h"
#include "runsc-shim/lifecycle.h"

static int create(const struct settings *settings, char **arguments)
{
    struct creation creation = {.bundle = ".", .attachment.detach = true};
    const struct option options[] = {CREATION_OPTIONS(creation), {0}};
    TRY(options_parse(&create_command.syntax, options, arguments));
    SCOPED_CONFIG(config);
    TRY(config_load(&config, creation.bundle));
    config.overlay = settings->overlay;
    SCOPED_CONTAINER(container);
    struct stand_in stand_in;
    TRY(lifecycle_create(&container, &stand_in, settings, &config, arguments[0],
                         &creation.attachment));
    container_unlock(&container);
    return 0;
}

const struct command create_command = {
    {"create", "ID", "Make a container from a bundle, ready to start", 1, 1, false}, create};
