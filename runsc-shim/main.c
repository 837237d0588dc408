/* The runsc-c command: the options that all subcommands share, and the choice of one. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "platform/base/log.h"
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"
#include "runsc-shim/policy/load.h"
#include "runsc-shim/user_namespace.h"

#define DEFAULT_ROOT "/run/runsc-c"

static const struct command *const commands[] = {
    &do_command,        &diff_command,   &apply_command,      &discard_command, &explain_command,
    &spec_command,      &run_command,    &create_command,     &start_command,   &state_command,
    &kill_command,      &delete_command, &list_command,       &exec_command,    &ps_command,
    &pause_command,     &resume_command, &checkpoint_command, &restore_command, &update_command,
    &events_command,    &policy_command, &features_command,   &check_command,   &install_command,
    &uninstall_command,
};

struct global_options {
    const char *log;
    const char *log_format;
    const char *debug_log;
    const char *network;
    const char *platform;
    const char *host_config;
    bool no_patching;
    bool help;
    bool version;
    bool ignored_flag;
};

static int print_help(const struct option *options)
{
    printf("Usage: runsc-c [OPTION]... COMMAND [ARGUMENT]...\n\n"
           "Runs OCI containers on an application kernel, apart from the host's.\n\n"
           "Commands:\n");
    for (size_t index = 0; index < ARRAY_LENGTH(commands); index++)
        printf("  %-10s %s\n", commands[index]->syntax.name, commands[index]->syntax.summary);
    printf("\nOptions:\n");
    options_print(options);
    printf("\n'runsc-c COMMAND --help' describes a command.\n");
    return 0;
}

static int print_version(void)
{
    printf("runsc-c version %s\ncommit: %s\nspec: %s\n", RUNSC_VERSION, RUNSC_VERSION, OCI_VERSION);
    return 0;
}

static int open_debug_log(struct settings *settings, const char *path)
{
    if (!path)
        return settings->trace_calls ? fail("--strace needs --debug-log FILE") : 0;
    settings->log_fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600);
    if (settings->log_fd < 0)
        return fail_errno("cannot open the debug log %s", path);
    log_open(settings->log_fd, "command");
    return 0;
}

static int run_named(const struct settings *settings, char **arguments)
{
    for (size_t index = 0; index < ARRAY_LENGTH(commands); index++) {
        if (strcmp(commands[index]->syntax.name, arguments[0]) == 0)
            return commands[index]->run(settings, &arguments[1]);
    }
    return fail("unknown command \"%s\"; see runsc-c --help", arguments[0]);
}

static char **copy_arguments(char **arguments)
{
    size_t count = 0;
    while (arguments[count])
        count++;
    char **copy = must_allocate(count + 1, sizeof(*copy));
    for (size_t index = 0; index < count; index++)
        copy[index] = arguments[index];
    return copy;
}

static int run(char **arguments)
{
    static const struct syntax syntax = {"", "COMMAND", "", 0, SIZE_MAX, true};
    static struct json_file host_config;
    struct settings settings = {.host_config = &host_config,
                                .root = rootless_state_root() ?: DEFAULT_ROOT,
                                .rootless = "auto",
                                .log_fd = -1};
    struct global_options given = {
        .log_format = "text", .network = "sandbox", .platform = "systrap"};
    const struct option options[] = {
        {"root", 0, "DIR",
         "keep state in DIR (default: " DEFAULT_ROOT ", or $XDG_RUNTIME_DIR/runsc-c)",
         .value = &settings.root},
        {"log", 0, "FILE", "also append errors to FILE", .value = &given.log},
        {"log-format", 0, "FORMAT", "of that file: text (default) or json",
         .value = &given.log_format},
        {"debug-log", 0, "FILE", "append the sandbox's diagnostics to FILE",
         .value = &given.debug_log},
        {"strace", 0, NULL, "put every guest call in the debug log", .flag = &settings.trace_calls},
        {"platform", 0, "NAME", "systrap (default), or the slower ptrace where that cannot run",
         .value = &given.platform},
        {"no-patching", 0, NULL, "trap every guest call, never rewriting its code",
         .flag = &given.no_patching},
        {"network", 0, "MODE", "sandbox (default), or none for only the sandbox's own loopback",
         .value = &given.network},
        {"overlay", 0, NULL, "keep what is written to a bundle's root in memory, and throw it away",
         .flag = &settings.overlay},
        {"policy", 0, "FILE", "limit the network as the policy in FILE says",
         .value = &settings.policy},
        {"audit-log", 0, "FILE", "append lookups, connections and denials to FILE",
         .value = &settings.audit_log},
        {"ca-bundle", 0, "FILE", "verify intercepted servers by FILE, not the host's certificates",
         .value = &settings.ca_bundle},
        {"resolvers", 0, "ADDRESSES",
         "resolve allowed names there, not by the container's resolv.conf",
         .value = &settings.resolvers},
        {"config", 0, "FILE", "the host config (default: " HOST_CONFIG_PATH ")",
         .value = &given.host_config},
        {"systemd-cgroup", 0, NULL, "take linux.cgroupsPath as SLICE:PREFIX:NAME",
         .flag = &settings.systemd_cgroup},
        {"debug", 0, NULL, "ignored; see --debug-log", .flag = &given.ignored_flag},
        {"rootless", 0, "true|false|auto", "do without a cgroup that is denied and sets no limit",
         .value = &settings.rootless, .implied = "true"},
        {"help", 'h', NULL, "print this help", .flag = &given.help},
        {"version", 'v', NULL, "print the version", .flag = &given.version},
        {0}};
    AUTO_FREE char **again = copy_arguments(arguments);
    int count = TRY(options_parse(&syntax, options, arguments));
    /* A broken host config must not keep anyone from stopping a container. */
    bool starts = count > 0 && options_is_among(arguments[0], "create|run|restore|do|explain");
    if (host_config_load(&host_config, given.host_config, options) < 0 && !starts)
        failure_warn();
    options_parse(&syntax, options, again); /* what is given wins over the config's defaults */
    bool log_as_json = TRY(parse_format(given.log_format, "text"));
    if (given.log)
        TRY(failure_open_log(given.log, log_as_json));
    TRY(failure_status());
    if (given.version)
        return print_version();
    if (given.help || count == 0 || strcmp(arguments[0], "help") == 0)
        return print_help(options);
    settings.patch_calls = !given.no_patching;
    if (!options_is_among(given.platform, "systrap|ptrace"))
        return fail("--platform must be systrap or ptrace, not \"%s\"", given.platform);
    settings.uses_ptrace = strcmp(given.platform, "ptrace") == 0;
    settings.no_network = strcmp(given.network, "none") == 0;
    if (!settings.no_network && strcmp(given.network, "sandbox") != 0)
        return fail("--network must be sandbox or none, not \"%s\"", given.network);
    if (!options_is_among(settings.rootless, "true|false|auto"))
        return fail("--rootless must be true, false or auto, not \"%s\"", settings.rootless);
    TRY(rootless_check_state_root(settings.root));
    TRY(open_debug_log(&settings, given.debug_log));
    return run_named(&settings, arguments);
}

/* Undoes what a careless caller can hand down: a closed standard stream, or unwaitable children. */
static int mend_inheritance(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fail_errno("cannot open /dev/null");
    }
    (void)signal(SIGCHLD, SIG_DFL);
    return 0;
}

int main(int argc, char **argv)
{
    int code = mend_inheritance() < 0 ? -1 : run(&argv[argc > 0]);
    if (fflush(stdout) != 0)
        code = fail_errno("cannot write the output");
    failure_report();
    return code < 0 ? EXIT_FAILURE : code;
}
