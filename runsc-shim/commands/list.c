#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"

static void add_state(cJSON *states, const char *root, const char *id)
{
    SCOPED_CONTAINER(container);
    if (!container_exists(root, id))
        return;
    if (container_open(&container, root, id) == 0)
        cJSON_AddItemToArray(states, container_describe(&container));
    else if (container_exists(root, id))
        failure_warn();
    else
        failure_forget();
}

static int gather_states(cJSON *states, const char *root)
{
    struct dirent **entries = NULL;
    int count = scandir(root, &entries, NULL, alphasort);
    if (count < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot read %s", root);
    for (int index = 0; index < count; index++) {
        add_state(states, root, entries[index]->d_name);
        free(entries[index]);
    }
    free(entries);
    return 0;
}

static const char *field(const cJSON *state, const char *name)
{
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItem(state, name));
    return value ? value : "";
}

static void print_table(const cJSON *states)
{
    size_t id_width = strlen("ID");
    for (const cJSON *state = states->child; state; state = state->next)
        id_width = MAX(id_width, strlen(field(state, "id")));
    printf("%-*s  %-8s %-9s %-31s %s\n", (int)id_width, "ID", "PID", "STATUS", "CREATED", "BUNDLE");
    for (const cJSON *state = states->child; state; state = state->next) {
        printf("%-*s  %-8.0f %-9s %-31s ", (int)id_width, field(state, "id"),
               cJSON_GetNumberValue(cJSON_GetObjectItem(state, "pid")), field(state, "status"),
               field(state, "created"));
        print_escaped(field(state, "bundle"));
        putchar('\n');
    }
}

static int list(const struct settings *settings, char **arguments)
{
    const char *format = "table";
    bool quiet = false;
    const struct option options[] = {
        {"format", 'f', "FORMAT", "table (default) or json", .value = &format},
        {"quiet", 'q', NULL, "print only the ids", .flag = &quiet},
        {0}};
    TRY(options_parse(&list_command.syntax, options, arguments));
    bool as_json = TRY(parse_format(format, "table"));
    cJSON *states = cJSON_CreateArray();
    if (!states)
        return fail("out of memory");
    int result = gather_states(states, settings->root);
    if (result == 0 && as_json && !quiet)
        return json_print(states, false);
    if (result == 0 && !quiet)
        print_table(states);
    for (const cJSON *state = quiet ? states->child : NULL; state; state = state->next)
        puts(field(state, "id"));
    cJSON_Delete(states);
    return result;
}

const struct command list_command = {{"list", "", "List the containers", 0, 0, false}, list};
