#include "runsc-shim/explain/summary.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>

#include "platform/base/heap.h"
#include "runsc-shim/do/secrets.h"

static cJSON *add_paths(cJSON *summary, const char *name, const char *const *paths)
{
    cJSON *array = cJSON_AddArrayToObject(summary, name);
    for (; *paths; paths++)
        cJSON_AddItemToArray(array, json_escaped(*paths));
    return array;
}

static void add_mounts(cJSON *summary, const struct config *config)
{
    cJSON *hidden = add_paths(summary, "hidden", config->masked_paths);
    cJSON *mounts = cJSON_AddArrayToObject(summary, "mounts");
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        if (!mount->source.data) {
            if (mount->conceals)
                cJSON_AddItemToArray(hidden, json_escaped(mount->destination));
            continue;
        }
        cJSON *entry = cJSON_CreateObject();
        cJSON_AddItemToObject(entry, "destination", json_escaped(mount->destination));
        cJSON_AddItemToObject(entry, "source", json_escaped(mount->source.data));
        cJSON_AddStringToObject(entry, "access",
                                mount->overlay             ? "reviewed"
                                : mount->flags & MS_RDONLY ? "read-only"
                                                           : "writable");
        cJSON_AddItemToArray(mounts, entry);
    }
}

static void add_variables(cJSON *summary, const char *const *environment)
{
    cJSON *names = cJSON_AddArrayToObject(summary, "variables");
    for (; *environment; environment++) {
        if (!variable_looks_secret(*environment))
            continue;
        AUTO_FREE char *name = heap_string(bytes_make(*environment, strcspn(*environment, "=")));
        cJSON_AddItemToArray(names, json_escaped(name ?: ""));
    }
}

static const char *network_of(const struct config *config, const struct settings *settings)
{
    if (settings->no_network)
        return "none";
    if (config->network_path)
        return "joined";
    return config->new_namespaces & CLONE_NEWNET ? "own" : "host";
}

cJSON *summary_make(const struct config *config, const struct settings *settings)
{
    cJSON *summary = cJSON_CreateObject();
    cJSON_AddItemToObject(summary, "rootfs", json_escaped(config->rootfs));
    cJSON_AddStringToObject(summary, "root",
                            config->read_only ? "read-only"
                            : config->overlay ? "overlay"
                                              : "writable");
    if (config->shown_paths)
        add_paths(summary, "shown", config->shown_paths);
    add_mounts(summary, config);
    add_paths(summary, "read_only", config->read_only_paths);
    add_variables(summary, config->process.environment);
    char image[PATH_MAX];
    if (config->image)
        cJSON_AddItemToObject(summary, "image",
                              json_escaped(realpath(config->image, image) ?: config->image));
    if (config->process.is_job)
        cJSON_AddTrueToObject(summary, "job");
    cJSON_AddNumberToObject(summary, "user", config->process.user);
    cJSON_AddStringToObject(summary, "network", network_of(config, settings));
    cJSON_AddNumberToObject(summary, "memory", (double)MAX(config->resources.memory, (int64_t)0));
    cJSON_AddNumberToObject(summary, "tasks", (double)MAX(config->resources.tasks, (int64_t)0));
    return summary;
}

void summary_recall_files(struct json summary, struct config *config)
{
    span_copy_string(SPAN_OF(config->rootfs),
                     bytes_of_string(json_string(json_member(summary, "rootfs"), "")));
    config->overlay = strcmp(json_string(json_member(summary, "root"), ""), "writable") != 0;
    struct json mounts = json_member(summary, "mounts");
    config->mounts = must_allocate(json_length(mounts), sizeof(*config->mounts));
    JSON_FOR_EACH (entry, mounts) {
        struct mount_config *mount = &config->mounts[config->mount_count++];
        mount->destination = json_string(json_member(entry, "destination"), "");
        text_printf(&mount->source, "%s", json_string(json_member(entry, "source"), ""));
        CHECK(!mount->source.failed);
        if (strcmp(json_string(json_member(entry, "access"), ""), "writable") != 0)
            mount->flags = MS_RDONLY;
    }
}
