/* The configuration as the Sentry receives it; abi/wire/control.h has the layout. */
#include <sys/mount.h>

#include "platform/host/control.h"
#include "runsc-shim/config/config.h"

static void add_strings(struct text *body, const char *const *strings)
{
    uint32_t count = strings_count(strings);
    control_add_u32(body, count);
    for (uint32_t index = 0; index < count; index++)
        control_add_string(body, strings[index]);
}

static void add_limits(struct text *body, const struct process_config *process)
{
    uint32_t count = 0;
    for (size_t resource = 0; resource < RLIMIT_NLIMITS; resource++)
        count += process->limits[resource].is_set;
    control_add_u32(body, count);
    for (size_t resource = 0; resource < RLIMIT_NLIMITS; resource++) {
        if (!process->limits[resource].is_set)
            continue;
        control_add_u32(body, resource);
        control_add_u64(body, process->limits[resource].soft);
        control_add_u64(body, process->limits[resource].hard);
    }
}

void process_config_encode(const struct process_config *process, struct text *body)
{
    add_strings(body, process->arguments);
    add_strings(body, process->environment);
    control_add_string(body, process->directory);
    control_add_u32(body, process->user);
    control_add_u32(body, process->group);
    control_add_u32(body, process->group_count);
    for (size_t index = 0; index < process->group_count; index++)
        control_add_u32(body, process->groups[index]);
    control_add_u32(body, process->umask);
    control_add_u32(body, process->oom_score_adj);
    control_add_u32(body, (process->terminal ? CONTROL_PROCESS_TERMINAL : 0) |
                              (process->is_restored ? CONTROL_PROCESS_RESTORED : 0) |
                              (process->is_job ? CONTROL_PROCESS_JOB : 0) |
                              (process->no_new_privileges ? CONTROL_PROCESS_NO_NEW_PRIVILEGES : 0) |
                              (process->names_program_first ? CONTROL_PROCESS_PROGRAM_FIRST : 0));
    for (size_t set = 0; set < CAPABILITY_SETS; set++)
        control_add_u64(body, process->capabilities[set]);
    add_limits(body, process);
}

int config_encode(const struct config *config, uint32_t flags, const struct sysctls *more,
                  struct text *body)
{
    SCOPED_TEXT(seccomp);
    TRY(config_compile_seccomp(config, &seccomp));
    control_add_u32(body, flags | (config->read_only ? CONTROL_CONTAINER_READ_ONLY : 0) |
                              (config->overlay ? CONTROL_CONTAINER_OVERLAY : 0));
    control_add_string(body, config->host_name);
    control_add_string(body, config->domain_name);
    resources_encode(&config->resources, body);
    control_add_u32(body, seccomp.length / sizeof(uint64_t));
    text_append(body, text_bytes(&seccomp));
    control_add_u32(body, config->mount_count);
    for (size_t index = 0; index < config->mount_count; index++) {
        const struct mount_config *mount = &config->mounts[index];
        control_add_u32(body, mount->overlay     ? CONTROL_OVERLAY
                              : mount->copies_up ? CONTROL_TMPFS_COPY
                                                 : mount->filesystem);
        control_add_string(body, mount->destination);
        control_add_u32(body, mount->overlay ? mount->flags & ~MS_RDONLY : mount->flags);
        control_add_string(body, mount->options.length ? mount->options.data : "");
    }
    text_append(body, text_bytes(&config->devices));
    add_strings(body, config->masked_paths);
    add_strings(body, config->read_only_paths);
    control_add_u32(body, more->count + cJSON_GetArraySize(config->sysctls.item));
    text_append(body, text_bytes(&more->encoded));
    JSON_FOR_EACH_MEMBER (sysctl, config->sysctls) {
        control_add_string(body, sysctl.item->string);
        control_add_string(body, json_string(sysctl, ""));
    }
    return 0;
}
