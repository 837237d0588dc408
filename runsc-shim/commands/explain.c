#include "runsc-shim/explain/explain.h"

#include <stdlib.h>

#include "runsc-shim/census.h"
#include "runsc-shim/commands/commands.h"
#include "runsc-shim/do/plan.h"
#include "runsc-shim/explain/summary.h"
#include "runsc-shim/policy/keeper.h"
#include "runsc-shim/policy/load.h"

enum { EXIT_FLAGGED = 2 };

/* Version 1 of cgroups has a huge number for no limit. */
#define MEMORY_LIMIT_MAX (UINT64_C(1) << 62)

struct form {
    bool json, strict;
};

static struct explanation begin(struct json summary)
{
    return (struct explanation){
        .summary = summary,
        .memory = json_unsigned(json_member(summary, "memory"), UINT64_MAX, 0),
        .tasks = json_unsigned(json_member(summary, "tasks"), UINT64_MAX, 0)};
}

static int answer(struct explanation *explanation, const struct text *encoded, struct form form)
{
    OWNED(policy) policy = policy_decode(text_bytes(encoded));
    if (!policy)
        return fail("the policy is too large, or too new for this runsc-c");
    explanation->policy = policy;
    explain_files(explanation);
    explain_network(explanation);
    explain_rest(explanation);
    TRY(failure_status());
    return TRY(explanation_print(explanation, form.json)) && form.strict ? EXIT_FLAGGED : 0;
}

static int explain_config(const struct config *config, const struct settings *settings,
                          struct form form)
{
    __attribute__((cleanup(json_file_free))) struct json_file summary = {
        .root = summary_make(config, settings)};
    struct explanation explanation = begin(json_root(&summary));
    SCOPED_TEXT(encoded);
    SCOPED_TEXT(narrowing);
    TRY(keeper_load_policy(settings, config, &encoded, &narrowing, &explanation.limits));
    return answer(&explanation, &encoded, form);
}

/* `update` may have changed them since. */
static void read_live_limits(const struct container *container, struct explanation *explanation)
{
    SCOPED_CENSUS(census);
    if (census_take(&census, container))
        explanation->tasks = census.task_limit;
    SCOPED_TEXT(content);
    const char *file =
        cgroup_is_unified(&container->cgroup) ? "memory.max" : "memory.limit_in_bytes";
    if (cgroup_read(&container->cgroup, file, &content) == 0 && content.data) {
        uint64_t limit = strtoull(content.data, NULL, 10);
        explanation->memory = limit < MEMORY_LIMIT_MAX ? limit : 0;
    }
}

static int explain_container(const struct settings *settings, const char *id, struct form form)
{
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, id));
    if (!container.summary.item)
        return fail("container %s was made by an older runsc-c; explain its bundle instead", id);
    if (container.status != RUNNING && container.status != CREATED)
        return fail("container %s is %s, and cannot be asked for its policy", id,
                    status_name(container.status));
    struct explanation explanation = begin(container.summary);
    read_live_limits(&container, &explanation);
    SCOPED_TEXT(encoded);
    TRY(keeper_get_policy(&container, &encoded, &explanation.limits));
    return answer(&explanation, &encoded, form);
}

static bool has_flags(const struct option *options)
{
    bool given = false;
    for (; options->name; options++)
        given |= options->flag    ? *options->flag
                 : options->value ? *options->value != NULL
                                  : options->repeated->count > 0;
    return given;
}

static int explain(const struct settings *settings, char **arguments)
{
    struct do_flags flags = {0};
    struct form form = {0};
    const char *bundle = NULL;
    enum { OWN_OPTIONS = 3 };
    const struct option options[] = {
        {"bundle", 'b', "DIR", "explain the bundle in DIR", .value = &bundle},
        {"json", 0, NULL, "answer in JSON", .flag = &form.json},
        {"strict", 0, NULL, "exit with 2 if there is a warning", .flag = &form.strict},
        DO_OPTIONS(flags),
        {0}};
    int count = TRY(options_parse(&explain_command.syntax, options, arguments));
    if (count + (bundle != NULL) + has_flags(&options[OWN_OPTIONS]) > 1)
        return fail("give only one of a container's id, --bundle and the flags of do");
    if (count)
        return explain_container(settings, arguments[0], form);
    if (bundle) {
        SCOPED_CONFIG(config);
        TRY(config_load(&config, bundle));
        config.overlay = settings->overlay;
        return explain_config(&config, settings, form);
    }
    SCOPED_PLAN(plan);
    TRY(plan_make(&plan, settings, &flags, (char *[]){"true", NULL}));
    return explain_config(&plan.config, &plan.settings, form);
}

const struct command explain_command = {
    {"explain", "[ID]", "Say what a container, a bundle or do's flags let in and out", 0, 1, false},
    explain};
