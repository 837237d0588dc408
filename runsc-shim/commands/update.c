#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/connection.h"
#include "runsc-shim/container.h"
#include "runsc-shim/placement.h"

/* A frozen Sentry cannot answer, and reads the notice when it thaws. */
static int tell_sentry(const struct container *container, const struct resources *resources)
{
    SCOPED_FD connection = TRY(container_connect(container));
    SCOPED_TEXT(body);
    resources_encode(resources, &body);
    int result = connection_send(connection, CONTROL_LIMITS, text_bytes(&body), NULL);
    return result < 0 ? fail_with(-result, "cannot send to the sandbox") : 0;
}

/* runc's options, each of which sets one member of the resources. */
static const struct change {
    const char *option;
    const char *object;
    const char *member;
    const char *placeholder;
    const char *help;
} changes[] = {
    {"memory", "memory", "limit", "SIZE", "the limit on memory, such as 512m; -1 for none"},
    {"memory-swap", "memory", "swap", "SIZE", "the limit on memory and swap together"},
    {"memory-reservation", "memory", "reservation", "SIZE", "what is reclaimed last"},
    {"cpu-quota", "cpu", "quota", "N", "microseconds of processor time in each period"},
    {"cpu-period", "cpu", "period", "N", "that period, in microseconds"},
    {"cpu-burst", "cpu", "burst", "N", "how much unused quota may be saved up"},
    {"cpu-share", "cpu", "shares", "N", "its weight against other cgroups"},
    {"cpu-idle", "cpu", "idle", "N", "1 to run only when nothing else would"},
    {"cpuset-cpus", "cpu", "cpus", "LIST", "the processors that it may use"},
    {"cpuset-mems", "cpu", "mems", "LIST", "the memory nodes that it may use"},
    {"pids-limit", "pids", "limit", "N", "the limit on processes and threads"},
    {"blkio-weight", "blockIO", "weight", "N", "its weight for disks, from 10 to 1000"},
};

static int add_change(cJSON *root, const struct change *change, const char *value)
{
    cJSON *object =
        cJSON_GetObjectItem(root, change->object) ?: cJSON_AddObjectToObject(root, change->object);
    if (strcmp(change->placeholder, "LIST") == 0)
        return cJSON_AddStringToObject(object, change->member, value) ? 0 : fail("out of memory");
    char *rest = NULL;
    double number = strtod(value, &rest);
    bool has_digits = rest != value;
    if (strcmp(change->placeholder, "SIZE") == 0) {
        static const char prefixes[] = "kmgtp";
        const char *prefix = *rest ? strchr(prefixes, tolower(*rest)) : NULL;
        for (const char *step = prefixes; prefix && step <= prefix; step++)
            number *= 1024;
        rest = &rest[prefix ? 1 + (rest[1] == 'i') : 0];
        rest = &rest[tolower(*rest) == 'b'];
    }
    if (!has_digits || *rest || !(number >= -1 && number < (double)INT64_MAX))
        return fail("--%s cannot be \"%s\"", change->option, value);
    return cJSON_AddNumberToObject(object, change->member, (double)(int64_t)number)
               ? 0
               : fail("out of memory");
}

/* As with runc, a file wins over the other options. */
static int read_changes(struct json_file *file, char **arguments)
{
    const char *path = NULL;
    const char *values[ARRAY_LENGTH(changes)] = {0};
    struct option options[ARRAY_LENGTH(changes) + 2] = {
        {"resources", 'r', "FILE", "a JSON object like linux.resources; - for standard input",
         .value = &path}};
    for (size_t index = 0; index < ARRAY_LENGTH(changes); index++) {
        const struct change *change = &changes[index];
        options[index + 1] = (struct option){change->option, 0, change->placeholder, change->help,
                                             .value = &values[index]};
    }
    TRY(options_parse(&update_command.syntax, options, arguments));
    if (path && strcmp(path, "-") == 0)
        return json_file_load(file, AT_FDCWD, NULL, "standard input");
    if (path)
        return json_file_load(file, AT_FDCWD, path, path);
    SCOPED_TEXT(empty);
    text_printf(&empty, "{}");
    TRY(json_file_parse(file, &empty, "the options"));
    for (size_t index = 0; index < ARRAY_LENGTH(changes); index++) {
        if (values[index])
            TRY(add_change(file->root, &changes[index], values[index]));
    }
    return file->root->child
               ? 0
               : fail("update needs --resources FILE, or an option that sets a limit");
}

static int update(const struct settings *settings, char **arguments)
{
    __attribute__((cleanup(json_file_free))) struct json_file file = {0};
    TRY(read_changes(&file, arguments));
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
    TRY(placement_limit(&container, &resources));
    return tell_sentry(&container, &resources);
}

const struct command update_command = {
    {"update", "ID", "Change a container's resource limits", 1, 1, false}, update};
