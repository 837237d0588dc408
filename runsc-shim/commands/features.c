#include "runsc-shim/commands/commands.h"
#include "runsc-shim/container.h"

static const char fixed_features[] =
    "{\"ociVersionMin\": \"1.0.0\", \"ociVersionMax\": \"" OCI_VERSION "\","
    " \"hooks\": [\"prestart\", \"createRuntime\", \"createContainer\","
    "             \"startContainer\", \"poststart\", \"poststop\"],"
    " \"linux\": {"
    "  \"namespaces\": [\"cgroup\", \"ipc\", \"mount\", \"network\", \"pid\", \"time\","
    "                   \"user\", \"uts\"],"
    "  \"cgroup\": {\"v1\": true, \"v2\": true, \"systemd\": true, \"systemdUser\": true,"
    "               \"rdma\": false},"
    "  \"seccomp\": {\"enabled\": true},"
    "  \"apparmor\": {\"enabled\": false},"
    "  \"selinux\": {\"enabled\": false},"
    "  \"intelRdt\": {\"enabled\": false},"
    "  \"mountExtensions\": {\"idmap\": {\"enabled\": true}}}}";

static void add_names(cJSON *object, const char *member, const char *(*name_of)(size_t index))
{
    cJSON *names = cJSON_AddArrayToObject(object, member);
    for (size_t index = 0; name_of(index); index++)
        cJSON_AddItemToArray(names, cJSON_CreateString(name_of(index)));
}

static int features(const struct settings *settings, char **arguments)
{
    (void)settings;
    TRY(options_parse(&features_command.syntax, NO_OPTIONS, arguments));
    cJSON *all = cJSON_Parse(fixed_features);
    add_names(all, "mountOptions", mount_option_name);
    add_names(cJSON_GetObjectItem(all, "linux"), "capabilities", capability_name);
    return json_print(all, true);
}

const struct command features_command = {
    {"features", "", "Print what this runtime supports, as JSON", 0, 0, false}, features};
