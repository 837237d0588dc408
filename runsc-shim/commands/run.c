#include "runsc-shim/commands/commands.h"
#include "runsc-shim/lifecycle.h"

static int run(const struct settings *settings, char **arguments)
{
    struct creation creation = {.bundle = "."};
    bool keep = false;
    const struct option options[] = {
        CREATION_OPTIONS(creation),
        {"detach", 'd', NULL, "return once it has started", .flag = &creation.attachment.detach},
        {"keep", 0, NULL, "do not delete the container when it exits", .flag = &keep},
        {"no-subreaper", 0, NULL, "ignored", .flag = &creation.ignored},
        {0}};
    TRY(options_parse(&run_command.syntax, options, arguments));
    SCOPED_CONFIG(config);
    TRY(config_load(&config, creation.bundle));
    config.overlay = settings->overlay;
    SCOPED_CONTAINER(container);
    struct stand_in stand_in;
    TRY(lifecycle_create(&container, &stand_in, settings, &config, arguments[0],
                         &creation.attachment));
    if (lifecycle_start(&container) < 0)
        return lifecycle_abandon_start(&container, &stand_in);
    container_unlock(&container);
    if (creation.attachment.detach)
        return 0;
    int code = stand_in_follow(&stand_in);
    failure_report();
    if (!keep)
        lifecycle_remove_after_exit(&container);
    return code;
}

const struct command run_command = {
    {"run", "ID", "Create and start a container, and exit with its status", 1, 1, false}, run};
