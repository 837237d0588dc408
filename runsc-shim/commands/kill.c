#include <ctype.h>
#include <signal.h>
#include <strings.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/lifecycle.h"

enum { SIGNAL_LAST = 64 };

static int parse_signal(const char *text, uint32_t *signal)
{
    if (isdigit((unsigned char)text[0]))
        return parse_number(text, "a signal", SIGNAL_LAST, signal);
    const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? &text[strlen("SIG")] : text;
    if (strcasecmp(name, "IO") == 0)
        name = "POLL";
    for (*signal = 1; *signal <= SIGSYS; ++*signal) {
        if (strcasecmp(name, sigabbrev_np((int)*signal)) == 0)
            return 0;
    }
    return fail("unknown signal \"%s\"", text);
}

static int send_signal(const struct settings *settings, char **arguments)
{
    bool all = false;
    const struct option options[] = {
        {"all", 'a', NULL, "signal every process, not only the first", .flag = &all}, {0}};
    uint32_t signal = SIGTERM;
    if (TRY(options_parse(&kill_command.syntax, options, arguments)) > 1)
        TRY(parse_signal(arguments[1], &signal));
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, arguments[0]));
    if (container.status == STOPPED && all)
        return 0;
    if (container.status == STOPPED || container.status == CREATING)
        return fail("container not running");
    if (signal == SIGKILL)
        return lifecycle_kill(&container);
    bool is_frozen = container.status == PAUSED && !container.is_paused_inside;
    /* The stand-in passes it on when it thaws. */
    if (is_frozen && !all && signal != SIGSTOP)
        return host_process_signal(container.stand_in, (int)signal);
    if (is_frozen)
        return fail("container %s is paused: resume it first", container.id);

    SCOPED_FD connection = TRY(container_connect(&container));
    SCOPED_TEXT(body);
    control_add_u32(&body, signal);
    control_add_u32(&body, all);
    return connection_request(connection, CONTROL_KILL, &body, NULL);
}

const struct command kill_command = {
    {"kill", "ID [SIGNAL]", "Send a signal to a container (default: TERM)", 1, 2, false},
    send_signal};
