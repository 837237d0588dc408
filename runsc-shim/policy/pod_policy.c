#include "runsc-shim/policy/pod_policy.h"

#include "runsc-shim/failure.h"
#include "runsc-shim/policy/keeper.h"
#include "runsc-shim/policy/load.h"

#define NO_NETWORK "none"

/* Annotations only add layers, so a name that begins with another's is at least as strict. */
int pod_policy_name(struct text *name, const struct settings *settings, struct json annotations)
{
    const char *chosen = json_string(json_member(annotations, "runsc-c.policy"), "");
    const char *narrowing = json_string(json_member(annotations, "runsc-c.policy.narrow"), "");
    bool is_annotated = chosen[0] || narrowing[0];
    if (settings->no_network) {
        text_printf(name, NO_NETWORK);
    } else if (settings->policy || is_annotated) {
        text_printf(name, "policy %s\n", settings->policy ?: "");
        if (is_annotated)
            text_printf(name, "%s\n%s\n", chosen, narrowing);
    }
    return name->failed ? fail("out of memory") : 0;
}

/* The lock keeps `policy set` waiting until it can see the new member. */
static int admit_second_network(struct pod *pod, const struct settings *settings)
{
    TRY(container_lock(&pod->first));
    if (!pod->policy.length && !settings->audit_log && !pod->first.policy[0] &&
        !container_has_entry(&pod->first, POLICY_SOCKET))
        return 0;
    return fail("with a network policy or audit log, a container that joins the sandbox of "
                "container %s must share its network too",
                pod->peer_id);
}

static int share_network(struct pod *pod, const struct settings *settings)
{
    const char *peers = pod->peer.policy;
    if (pod->policy.length && strncmp(pod->policy.data, peers, pod->policy.length) != 0)
        return fail("this container's network policy is not that of container %s, whose sandbox "
                    "and network it would share",
                    pod->peer_id);
    if (settings->audit_log && strcmp(peers, NO_NETWORK) != 0 &&
        !container_has_entry(&pod->first, POLICY_SOCKET))
        return fail("this container has an audit log, but container %s, whose sandbox and network "
                    "it would share, has none",
                    pod->peer_id);
    text_free(&pod->policy);
    text_printf(&pod->policy, "%s", peers);
    return pod->policy.failed ? fail("out of memory") : 0;
}

static int check_credentials(struct bytes encoded, const struct config *config)
{
    OWNED(policy) policy = policy_decode(encoded);
    return policy ? secrets_check(policy, config) : fail("out of memory");
}

int pod_policy_adopt(struct pod *pod, const struct settings *settings, const struct config *config)
{
    if (pod->shares & CONTROL_SHARE_NETWORK)
        TRY(share_network(pod, settings));
    else if (!settings->no_network)
        TRY(admit_second_network(pod, settings));
    if (settings->audit_log)
        TRY(host_file_check(config, "the audit log", settings->audit_log));
    SCOPED_TEXT(encoded);
    struct run_limits limits = {0};
    TRY(keeper_get_policy(&pod->first, &encoded, &limits));
    pod->disk_write_bytes = limits.disk_write_bytes;
    return check_credentials(text_bytes(&encoded), config);
}

struct change {
    const struct container *first;
    const char *path;
    struct bytes layer;
};

static int check_member(const struct container *member, const void *argument)
{
    const struct change *change = argument;
    if (container_has_entry(member, IDLE_POLICY_SOCKET) ||
        container_has_entry(member, POLICY_SOCKET))
        return fail("cannot set the policy of container %s while container %s is in its sandbox "
                    "with another network",
                    change->first->id, member->id);
    SCOPED_CONFIG(config);
    TRY(config_load(&config, member->bundle));
    TRY(host_file_check(&config, "the policy", change->path));
    return check_credentials(change->layer, &config);
}

int pod_policy_check_members(const struct container *first, const char *path, struct bytes layer)
{
    return pod_visit_members(first, check_member, &(struct change){first, path, layer});
}
