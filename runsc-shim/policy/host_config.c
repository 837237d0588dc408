/* The host config: default flags and named policies, for callers that cannot pass flags. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "platform/base/heap.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/policy/load.h"

static bool can_have_default(const struct option *option)
{
    return !option->letter && strcmp(option->name, "config") != 0;
}

static void set_defaults(struct json flags, const struct option *options)
{
    size_t count = 0;
    while (options[count].name)
        count++;
    AUTO_FREE const char **names = must_allocate(count + 1, sizeof(*names));
    count = 0;
    for (const struct option *option = options; option->name; option++) {
        if (can_have_default(option))
            names[count++] = option->name;
    }
    json_check_keys(flags, names);
    for (const struct option *option = options; option->name; option++) {
        struct json value = json_member(flags, option->name);
        if (option->flag)
            *option->flag = json_boolean(value, *option->flag);
        else
            *option->value = json_string(value, *option->value);
    }
}

int host_config_load(struct json_file *file, const char *path, const struct option *options)
{
    if (!path && faccessat(AT_FDCWD, HOST_CONFIG_PATH, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
        errno == ENOENT)
        return 0;
    path = path ?: HOST_CONFIG_PATH;
    TRY(json_file_load(file, AT_FDCWD, path, path));
    struct json root = json_root(file);
    json_check_keys(root, (const char *const[]){"flags", "policies", "version", NULL});
    json_signed(json_member(root, "version"), 1, 1, 1);
    set_defaults(json_member(root, "flags"), options);
    JSON_FOR_EACH_MEMBER (policy, json_member(root, "policies")) {
        if (!cJSON_IsObject(policy.item) && json_string(policy, "")[0] != '/')
            json_fail(policy, "must be a policy, or the absolute path of one");
    }
    return failure_status();
}

int host_config_check(const struct json_file *file, const struct config *config)
{
    if (!file->root)
        return 0;
    TRY(host_file_check(config, "the host config", file->name));
    JSON_FOR_EACH_MEMBER (policy, json_member(json_root(file), "policies")) {
        if (cJSON_IsString(policy.item))
            TRY(host_file_check(config, "the policy", json_string(policy, "")));
    }
    return 0;
}
