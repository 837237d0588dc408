#include <stdio.h>

#include "runsc-shim/census.h"
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/connection.h"

/* Callers look these up in the host's ps, so they are the stubs', which the host itself lists. */
static int print_host_pids(const struct container *container)
{
    cJSON *pids = cJSON_CreateArray();
    census_add_host_pids(container, pids);
    return json_print(pids, false);
}

static int print_guest_processes(const struct container *container)
{
    if (container->status != CREATED && container->status != RUNNING)
        return fail("container not running: it is %s", status_name(container->status));
    SCOPED_FD connection = TRY(container_connect(container));
    connection_send(connection, CONTROL_PROCESSES, (struct bytes){0}, NULL);
    SCOPED_MESSAGE(reply);
    struct reader rows;
    TRY(connection_await(connection, &reply, &rows));
    printf("%7s %7s %7s S COMMAND\n", "UID", "PID", "PPID");
    for (uint32_t count = control_read_count(&rows); count > 0 && !rows.failed; count--) {
        uint32_t pid = read_u32(&rows);
        uint32_t parent = read_u32(&rows);
        printf("%7u %7u %7u ", read_u32(&rows), pid, parent);
        print_escaped((const char[]){(char)read_u8(&rows), ' ', '\0'});
        print_escaped(control_read_string(&rows));
        putchar('\n');
    }
    return reader_finished(&rows) ? 0 : fail("the sandbox's answer is malformed");
}

static int ps(const struct settings *settings, char **arguments)
{
    const char *format = "table";
    const struct option options[] = {{"format", 'f', "FORMAT",
                                      "table (default) of the guest's, or json of the host's pids",
                                      .value = &format},
                                     {0}};
    TRY(options_parse(&ps_command.syntax, options, arguments));
    bool as_json = TRY(parse_format(format, "table"));
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    return as_json ? print_host_pids(&container) : print_guest_processes(&container);
}

const struct command ps_command = {{"ps", "ID", "List a container's processes", 1, 1, false}, ps};
