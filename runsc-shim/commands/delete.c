#include "runsc-shim/commands/commands.h"
#include "runsc-shim/lifecycle.h"

static int delete_container(const struct settings *settings, const char *id, bool force)
{
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, id));
    /* A Sentry can draw a checkpoint or a restore out, and with it the wait for the lock. */
    bool has_sandbox = container.status != CREATING && container.status != STOPPED;
    if (force && has_sandbox && container_is_busy(&container))
        TRY(lifecycle_kill(&container));
    TRY(container_lock(&container));
    if (!force && (container.status == RUNNING || container.status == PAUSED))
        return fail("cannot delete container %s, which is %s: kill it first, or use --force", id,
                    status_name(container.status));
    return lifecycle_destroy(&container);
}

static int delete_by_id(const struct settings *settings, char **arguments)
{
    bool force = false;
    const struct option options[] = {
        {"force", 'f', NULL, "kill it if it is running; succeed if it is missing", .flag = &force},
        {0}};
    TRY(options_parse(&delete_command.syntax, options, arguments));
    int result = delete_container(settings, arguments[0], force);
    if (result == 0 || !force || container_exists(settings->root, arguments[0]))
        return result;
    failure_forget();
    container_forget_remains(settings->root, arguments[0]);
    return failure_status();
}

const struct command delete_command = {
    {"delete", "ID", "Remove a container that is not running", 1, 1, false}, delete_by_id};
