#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"
#include "runsc-shim/policy/guest_files.h"
#include "runsc-shim/stand_in.h"

/* What runc exits with when it is exec that failed, not the program. */
enum { EXIT_EXEC_FAILED = 255 };

/* How the new process differs from the container's first. */
struct changes {
    const char *file;
    const char *directory;
    const char *user;
    struct repeated_option environment, groups, capabilities;
    bool terminal;
    bool no_new_privileges;
};

static void set_arguments(struct process_config *process, char **arguments)
{
    size_t count = strings_count((const char *const *)arguments);
    heap_free(process->arguments);
    process->arguments = must_allocate(count + 1, sizeof(*process->arguments));
    for (size_t index = 0; index < count; index++)
        process->arguments[index] = arguments[index];
}

static int add_environment(struct process_config *process, const struct repeated_option *added)
{
    size_t count = strings_count(process->environment);
    AUTO_FREE const char **old = process->environment;
    process->environment = must_allocate(count + added->count + 1, sizeof(*old));
    for (size_t index = 0; index < count; index++)
        process->environment[index] = old[index];
    for (size_t index = 0; index < added->count; index++) {
        const char *entry = added->values[index];
        size_t name_length = strcspn(entry, "=");
        if (name_length == 0 || !entry[name_length])
            return fail("--env must have the form NAME=VALUE, not \"%s\"", entry);
        const char **slot = process->environment;
        while (*slot && strncmp(*slot, entry, name_length + 1) != 0)
            slot++;
        *slot = entry;
    }
    return 0;
}

static int set_user(struct process_config *process, const char *text)
{
    char user[32];
    span_copy_string(SPAN_OF(user), bytes_make(text, strcspn(text, ":")));
    TRY(parse_number(user, "--user's uid", INT32_MAX, &process->user));
    const char *colon = strchr(text, ':');
    return colon ? parse_number(&colon[1], "--user's gid", INT32_MAX, &process->group) : 0;
}

static int add_groups(struct process_config *process, const struct repeated_option *added)
{
    AUTO_FREE uint32_t *old = process->groups;
    process->groups = must_allocate(process->group_count + added->count, sizeof(*old));
    for (size_t index = 0; index < process->group_count; index++)
        process->groups[index] = old[index];
    for (size_t index = 0; index < added->count; index++)
        TRY(parse_number(added->values[index], "--additional-gids", INT32_MAX,
                         &process->groups[process->group_count++]));
    return 0;
}

static int add_capabilities(struct process_config *process, const struct repeated_option *added)
{
    for (size_t index = 0; index < added->count; index++) {
        int capability = capability_named(added->values[index]);
        if (capability < 0)
            return fail("--cap: \"%s\" is no capability", added->values[index]);
        for (size_t set = 0; set < CAPABILITY_SETS; set++)
            process->capabilities[set] |= (uint64_t)(set != INHERITABLE) << capability;
    }
    return 0;
}

static int apply_changes(struct process_config *process, const struct changes *changes,
                         char **arguments)
{
    if (!arguments[0])
        return fail("exec needs a program, or --process FILE");
    if (changes->directory && changes->directory[0] != '/')
        return fail("--cwd must be an absolute path");
    set_arguments(process, arguments);
    process->directory = changes->directory ?: process->directory;
    process->terminal = changes->terminal;
    process->no_new_privileges |= changes->no_new_privileges;
    if (changes->user)
        TRY(set_user(process, changes->user));
    TRY(add_environment(process, &changes->environment));
    TRY(add_groups(process, &changes->groups));
    return add_capabilities(process, &changes->capabilities);
}

/* Either way the process and the file that it borrows from end up in `config`. */
static int describe_process(struct config *config, const struct container *container,
                            const struct changes *changes, char **arguments)
{
    if (!changes->file) {
        TRY(process_config_load(config, container->bundle));
        return apply_changes(&config->process, changes, arguments);
    }
    TRY(json_file_load(&config->file, AT_FDCWD, changes->file, changes->file));
    process_config_parse(&config->process, json_root(&config->file));
    return failure_status();
}

static _Noreturn void become_process(struct stand_in *stand_in, int connection,
                                     const struct process_config *process, int log_fd)
{
    SCOPED_TEXT(body);
    process_config_encode(process, &body);
    int result = chdir("/") < 0
                     ? fail_errno("cannot leave the working directory")
                     : connection_request(connection, CONTROL_EXEC, &body, &stand_in->streams);
    if (!stand_in_report(stand_in, result))
        _exit(EXIT_FAILURE);
    struct stand_in_duties duties = {
        .connection = connection, .listener = -1, .gofer = -1, .log_fd = log_fd, .kept = -1};
    int code = stand_in_serve(stand_in, &duties);
    _exit(code < 0 ? exit_code_of(SIGKILL) : code);
}

static int execute(const struct settings *settings, const struct changes *changes,
                   const struct attachment *attachment, char **operands)
{
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, operands[0]));
    if (container.status != CREATED && container.status != RUNNING)
        return fail("cannot exec in container %s, which is %s", container.id,
                    status_name(container.status));
    SCOPED_CONFIG(config);
    bool has_separator = operands[1] && strcmp(operands[1], "--") == 0;
    TRY(describe_process(&config, &container, changes, &operands[1 + has_separator]));
    trust_set_environment(&config.process, &container);

    SCOPED_FD connection = TRY(container_connect(&container));
    struct stand_in stand_in;
    if (TRY(stand_in_fork(&stand_in, attachment, &config.process)) == 0)
        become_process(&stand_in, connection, &config.process, settings->log_fd);
    close_fd(&connection);
    if (stand_in_await(&stand_in) < 0 || stand_in_release(&stand_in) < 0) {
        stand_in_abandon(&stand_in);
        return -1;
    }
    return attachment->detach ? 0 : stand_in_follow(&stand_in);
}

static int exec(const struct settings *settings, char **arguments)
{
    struct changes changes = {0};
    struct attachment attachment = {0};
    const char *label = NULL;
    const struct option options[] = {
        {"process", 'p', "FILE", "take the whole process from a JSON file", .value = &changes.file},
        {"cwd", 0, "DIR", "its working directory", .value = &changes.directory},
        {"env", 'e', "NAME=VALUE", "set a variable", .repeated = &changes.environment},
        {"user", 'u', "UID[:GID]", "its user and group", .value = &changes.user},
        {"additional-gids", 'g', "GID", "add a group", .repeated = &changes.groups},
        {"cap", 'c', "CAP_NAME", "add a capability", .repeated = &changes.capabilities},
        {"no-new-privs", 0, NULL, "set no_new_privs", .flag = &changes.no_new_privileges},
        {"tty", 't', NULL, "give it a terminal", .flag = &changes.terminal},
        {"apparmor", 0, "PROFILE", "has no effect in a sandbox", .value = &label},
        {"process-label", 0, "LABEL", "has no effect in a sandbox", .value = &label},
        {"detach", 'd', NULL, "return once it has started", .flag = &attachment.detach},
        ATTACHMENT_OPTIONS(attachment),
        {0}};
    TRY(options_parse(&exec_command.syntax, options, arguments));
    int code = execute(settings, &changes, &attachment, arguments);
    return code < 0 ? EXIT_EXEC_FAILED : code;
}

const struct command exec_command = {
    {"exec", "ID [PROGRAM [ARGUMENT]...]", "Run another process in a container", 1, SIZE_MAX, true},
    exec};
