/* The policy that --policy, --allow and --publish make together. */
#include <fcntl.h>

#include "platform/base/heap.h"
#include "runsc-shim/do/plan.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/files.h"
#include "runsc-shim/policy/load.h"

/* The host config's default is a ceiling for every sandbox, and gives none a network. */
static bool is_hosts_default(const struct settings *settings)
{
    struct json flags = json_member(json_root(settings->host_config), "flags");
    return settings->policy == json_string(json_member(flags, "policy"), NULL);
}

static cJSON *ensure_list(cJSON *policy, const char *section, const char *name)
{
    cJSON *object =
        cJSON_GetObjectItem(policy, section) ?: cJSON_AddObjectToObject(policy, section);
    return cJSON_GetObjectItem(object, name) ?: cJSON_AddArrayToObject(object, name);
}

static int check_policy(struct json policy)
{
    SCOPED_TEXT(encoded);
    return policy_load_json(policy, false, &encoded, &(struct run_limits){0});
}

static int check_pattern(const char *text)
{
    OWNED(policy) trial = must_allocate(1, sizeof(*trial));
    policy_add_layer(trial, false);
    SCOPED_TEXT(ascii);
    const char *complaint = pattern_to_ascii(text, &ascii);
    complaint =
        complaint ?: policy_add(trial, RULES_ALLOW, (struct rule_words){.text = ascii.data});
    return complaint ? fail("cannot use --allow \"%s\": %s", text, complaint) : 0;
}

/* Unlike a container's, this policy lets nothing in unless it says so. */
static int add_flags(cJSON *policy, const struct do_flags *flags)
{
    for (size_t index = 0; index < flags->allowed.count; index++) {
        TRY(check_pattern(flags->allowed.values[index]));
        paths_add(ensure_list(policy, "egress", "allow"), flags->allowed.values[index]);
    }
    cJSON *ports = ensure_list(policy, "ingress", "ports");
    for (size_t index = 0; index < flags->published.count; index++) {
        uint32_t port = 0;
        if (parse_number(flags->published.values[index], "--publish", UINT16_MAX, &port) < 0 ||
            !port)
            return fail("--publish needs a port other than 0");
        cJSON_AddItemToArray(ports, cJSON_CreateNumber(port));
    }
    return 0;
}

/* A path that climbs out of the working directory does not lead through the guest's files. */
static int locate_policy(struct plan *plan, const char *file)
{
    struct path_text base;
    span_copy_string(SPAN_OF(base.text), bytes_of_string(plan->view.directory));
    for (; strncmp(file, "../", strlen("../")) == 0; file = &file[strlen("../")])
        base = path_parent(base.text);
    return join_path(SPAN_OF(plan->policy_path), base.text, file);
}

int plan_network(struct plan *plan, const struct do_flags *flags)
{
    struct settings *settings = &plan->settings;
    const char *file = flags->policy ?: is_hosts_default(settings) ? NULL : MOVE(settings->policy);
    if (!file && !flags->allowed.count && !flags->published.count) {
        settings->no_network = true;
        return 0;
    }
    if (settings->no_network)
        return fail("--network=none leaves no use for --allow, --publish or --policy");
    if (file) {
        TRY(locate_policy(plan, file));
        TRY(json_file_load(&plan->policy, AT_FDCWD, plan->policy_path, file));
        TRY(check_policy(json_root(&plan->policy)));
    } else {
        plan->policy = (struct json_file){heap_string(bytes_of_string("the flags' policy")),
                                          cJSON_Parse("{\"egress\": {}}")};
    }
    TRY(add_flags(plan->policy.root, flags));
    settings->own_policy = json_root(&plan->policy);
    if (!flags->view.rootfs)
        view_reveal(&plan->view, "/etc/resolv.conf");
    return check_policy(settings->own_policy);
}
