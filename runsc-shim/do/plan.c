#include "runsc-shim/do/plan.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/do/guarded.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/policy/authority.h"
#include "runsc-shim/policy/load.h"
#include "runsc-shim/review/store.h"

enum { MEMORY_LEAST = 8 * 1024 * 1024, TASKS_MOST = 4194304 };

struct unit {
    const char *name;
    double worth;
};

static const struct unit sizes[] = {{"", 1},       {"k", 0x1p10}, {"m", 0x1p20},
                                    {"g", 0x1p30}, {"t", 0x1p40}, {0}};
static const struct unit durations[] = {{"", 1e3},   {"ms", 1},    {"s", 1e3}, {"m", 60e3},
                                        {"h", 36e5}, {"d", 864e5}, {0}};

/* Gives zero for anything but a positive number and one of the units. */
static uint64_t parse_amount(const char *text, const struct unit *units)
{
    char *end = NULL;
    double number = strtod(text, &end);
    while (units->name && strcasecmp(units->name, end) != 0)
        units++;
    number *= units->worth;
    return isdigit((uint8_t)text[0]) && number < 0x1p53 ? (uint64_t)number : 0;
}

/* The Sentry itself counts tasks, so only memory needs a cgroup. */
static int set_limits(struct plan *plan, const struct do_flags *flags)
{
    struct resources *resources = &plan->config.resources;
    if (flags->memory) {
        resources->memory = (int64_t)parse_amount(flags->memory, sizes);
        struct sysinfo host = {0};
        if (sysinfo(&host) < 0 || host.totalswap)
            resources->memory_and_swap = resources->memory;
        resources->needs_cgroup = true;
        if (resources->memory < MEMORY_LEAST)
            return fail("--memory is a size from 8m on, such as 512m or 4g, not \"%s\"",
                        flags->memory);
    }
    uint32_t tasks = 0;
    if (flags->tasks && (parse_number(flags->tasks, "--pids", TASKS_MOST, &tasks) < 0 || !tasks))
        return fail("--pids must be at least 1");
    resources->tasks = tasks;
    if (flags->timeout) {
        plan->settings.limits.timeout_milliseconds = parse_amount(flags->timeout, durations);
        if (!plan->settings.limits.timeout_milliseconds)
            return fail("--timeout is a time such as 30s, 10m or 2h, not \"%s\"", flags->timeout);
    }
    return 0;
}

static void inherit_limits(struct process_config *process)
{
    static const int inherited[] = {RLIMIT_CPU,    RLIMIT_FSIZE, RLIMIT_DATA, RLIMIT_STACK,
                                    RLIMIT_NOFILE, RLIMIT_CORE,  RLIMIT_AS};
    for (size_t index = 0; index < ARRAY_LENGTH(inherited); index++) {
        struct rlimit limit = {0};
        process->limits[inherited[index]].is_set = getrlimit(inherited[index], &limit) == 0;
        process->limits[inherited[index]].soft = limit.rlim_cur;
        process->limits[inherited[index]].hard = limit.rlim_max;
    }
}

/* What config.json has no words for. */
static void adjust_config(struct config *config, const struct view *view)
{
    config->process.is_job = true;
    inherit_limits(&config->process);
    config->overlay = view->root_access == ACCESS_NONE;
    if (config->overlay)
        config->shown_paths = json_strings((struct json){view->shown, &config->file});
    config->pinned_paths = json_strings((struct json){view->pinned, &config->file});
    for (size_t index = 0; index < config->mount_count; index++) {
        struct mount_config *mount = &config->mounts[index];
        const struct place *place = view_place_of(view, mount->destination);
        mount->conceals = view_access(view, path_parent(mount->destination).text) != ACCESS_NONE;
        mount->overlay = place && place->access == ACCESS_REVIEW;
        config->saves_changes |= mount->overlay;
    }
}

int plan_make(struct plan *plan, const struct settings *settings, const struct do_flags *flags,
              char *const *command)
{
    plan->settings = *settings;
    struct path_text store = store_folder(), keys = path_parent(authority_folder().text);
    TRY(view_make(&plan->view, &flags->view,
                  (const char *const[]){settings->root, store.text, keys.text, NULL}));
    TRY(guard_flags(&plan->view, &flags->view));
    guard_files(&plan->view);
    TRY(plan_network(plan, flags));

    struct config *config = &plan->config;
    config->file.root = plan_describe(plan, flags, command);
    TRY(failure_status());
    config->file.name = heap_string(bytes_of_string("the config that do makes"));
    span_copy_string(SPAN_OF(config->bundle), bytes_of_string("/"));
    TRY(config_parse(config));
    adjust_config(config, &plan->view);
    TRY(set_limits(plan, flags));
    return plan->policy_path[0] ? host_file_check(config, "the policy", plan->policy_path) : 0;
}

/* Its nearest ancestor that exists decides. */
static int make_if_in_reach(const struct view *view, const char *folder)
{
    struct path_text existing;
    char real[PATH_MAX];
    if (!folder[0] || access(folder, F_OK) == 0)
        return false;
    TRY(path_make_absolute(SPAN_OF(existing.text), folder));
    while (!realpath(existing.text, real))
        existing = path_parent(existing.text);
    if (view_access(view, real) == ACCESS_NONE)
        return false;
    if (view_access(view, real) == ACCESS_READ && access(real, W_OK) < 0)
        return false;
    TRY(make_directories(folder, 0700));
    return true;
}

int plan_make_own_folders(const struct plan *plan)
{
    bool made = TRY(make_if_in_reach(&plan->view, plan->settings.root));
    made |= TRY(make_if_in_reach(&plan->view, store_folder().text));
    return TRY(make_if_in_reach(&plan->view, path_parent(authority_folder().text).text)) || made;
}

void plan_free(struct plan *plan)
{
    config_free(&plan->config);
    json_file_free(&plan->policy);
    view_free(&plan->view);
    *plan = (struct plan){0};
}
