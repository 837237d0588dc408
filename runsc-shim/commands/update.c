#include <fcntl.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/container.h"

/* A frozen Sentry cannot answer, and reads the notice when it thaws. */
static int tell_sentry(const struct container *container, const struct resources *resources)
{
    SCOPED_FD connection = TRY(container_connect(container));
    SCOPED_TEXT(body);
    resources_encode(resources, &body);
    int result = connection_send(connection, CONTROL_LIMITS, text_bytes(&body), NULL);
    return result < 0 ? fail_with(-result, "cannot send to the sandbox") : 0;
}

static int update(const struct settings *settings, char **arguments)
{
    const char *path = NULL;
    const struct option options[] = {{"resources", 'r', "FILE",
                                      "a JSON object like linux.resources; - for standard input",
                                      .value = &path},
                                     {0}};
    TRY(options_parse(&update_command.syntax, options, arguments));
    if (!path)
        return fail("update needs --resources FILE");
    __attribute__((cleanup(json_file_free))) struct json_file file = {0};
    bool is_input = strcmp(path, "-") == 0;
    TRY(json_file_load(&file, AT_FDCWD, is_input ? NULL : path,
                       is_input ? "standard input" : path));
    struct resources resources;
    resources_parse(&resources, json_root(&file));
    TRY(failure_status());

    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    TRY(container_lock(&container));
    if (container.status == STOPPED)
        return fail("container not running");
    if (container.cgroup.count == 0)
        return fail("cannot update a container without a cgroup: set linux.cgroupsPath");
    TRY(resources_apply(&resources, &container.cgroup));
    return tell_sentry(&container, &resources);
}

const struct command update_command = {
    {"update", "ID", "Change a container's resource limits", 1, 1, false}, update};
