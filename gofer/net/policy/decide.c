/* The decisions. They depend on nothing but the policy and the question. */
#include <strings.h>

#include "gofer/net/policy/policy.h"

static struct decision denial(const struct rule *rule, const char *reason)
{
    return (struct decision){.rule = rule, .reason = reason};
}

static bool covers_port(const struct rule *rule, const struct target *target)
{
    return rule->pattern.port == 0 || rule->pattern.port == target->peer.port;
}

static bool covers_address(const struct rule *rule, const struct target *target)
{
    return target->has_address && pattern_covers_address(&rule->pattern, target->peer.address);
}

static bool denies(const struct rule *rule, const struct target *target)
{
    bool covers_unwrapped =
        target->has_address &&
        pattern_covers_address(&rule->pattern, address_unwrap(target->peer.address));
    return covers_port(rule, target) && (covers_unwrapped || covers_address(rule, target) ||
                                         pattern_covers_name(&rule->pattern, &target->name));
}

static bool denies_some_name(const struct rule *rule, const struct target *target)
{
    return rule->pattern.kind != PATTERN_NETWORK && covers_port(rule, target);
}

static bool allows_address(const struct rule *rule, const struct target *target)
{
    return target->protocol != PROTOCOL_LOOKUP && covers_port(rule, target) &&
           covers_address(rule, target);
}

static bool allows_address_and_port(const struct rule *rule, const struct target *target)
{
    return rule->pattern.port && allows_address(rule, target);
}

static bool allows_this_address(const struct rule *rule, const struct target *target)
{
    return pattern_is_one_address(&rule->pattern) && covers_address(rule, target) &&
           (target->protocol == PROTOCOL_LOOKUP || covers_port(rule, target));
}

static bool covers_name(const struct rule *rule, const struct target *target)
{
    return !target->is_claimed && pattern_covers_name(&rule->pattern, &target->name) &&
           (target->protocol == PROTOCOL_LOOKUP || covers_port(rule, target));
}

/* No name can be checked in a datagram, so UDP needs its port spelled out, and QUIC is refused. */
static bool allows_name(const struct rule *rule, const struct target *target)
{
    if (target->protocol == IPPROTO_UDP &&
        (rule->pattern.port == 0 || rule->pattern.port == PORT_HTTPS))
        return false;
    return covers_name(rule, target);
}

/* A wildcard only selects among what is allowed, lest inspecting "*" open every name. */
static bool implies_name(const struct rule *rule, const struct target *target)
{
    bool is_its_tls =
        target->protocol == IPPROTO_TCP && target->peer.port == (rule->pattern.port ?: PORT_HTTPS);
    return rule->pattern.kind == PATTERN_NAME && covers_name(rule, target) &&
           (is_its_tls || target->protocol == PROTOCOL_LOOKUP);
}

static const struct rule *find(const struct policy_layer *layer, enum rule_list list,
                               bool (*matches)(const struct rule *, const struct target *),
                               const struct target *target)
{
    LIST_FOR_EACH (struct rule, rule, &layer->lists[list], link) {
        if (matches(rule, target))
            return rule;
    }
    return NULL;
}

/* QUIC would hide a denied name, so it needs its port spelled out. Clients fall back to TCP. */
static struct decision decide_by_address(const struct policy_layer *layer, const struct rule *rule,
                                         const struct target *target)
{
    const struct rule *denied = find(layer, RULES_DENY, denies_some_name, target);
    if (denied && target->protocol == IPPROTO_UDP && target->peer.port == PORT_HTTPS &&
        !find(layer, RULES_ALLOW, allows_address_and_port, target))
        return denial(denied, "QUIC could hide a denied name");
    return (struct decision){.allowed = true, .is_watched = denied, .rule = rule};
}

static struct decision decide_layer(const struct policy_layer *layer, const struct target *target)
{
    const struct rule *rule = find(layer, RULES_DENY, denies, target);
    if (rule)
        return denial(rule, "a rule denies it");
    rule = find(layer, RULES_ALLOW, allows_address, target);
    if (rule)
        return decide_by_address(layer, rule, target);
    rule = find(layer, RULES_ALLOW, allows_name, target);
    rule = rule ?: find(layer, RULES_CREDENTIALS, implies_name, target);
    rule = rule ?: find(layer, RULES_INSPECT, implies_name, target);
    if (!rule && find(layer, RULES_ALLOW, covers_name, target))
        return denial(NULL, "a name rule covers UDP only on a port that it gives, and not on 443");
    if (!rule)
        return denial(NULL, "no rule allows it");
    bool judges_private = !layer->only_narrows || layer->has[RULES_PRIVATE];
    if (judges_private && target->has_address && address_is_private(target->peer.address) &&
        !find(layer, RULES_PRIVATE, covers_address, target))
        return denial(rule,
                      "the name has a private address that resolve_to_private does not cover");
    return (struct decision){.allowed = true, .by_name = true, .rule = rule};
}

/* Every layer of the host's, and at least one, must single the address out. */
static bool host_allows_this_address(const struct policy *policy, const struct target *target)
{
    bool granted = false;
    for (size_t index = 0; index < policy->layer_count; index++) {
        const struct policy_layer *layer = &policy->layers[index];
        if (!layer->only_narrows && !find(layer, RULES_ALLOW, allows_this_address, target))
            return false;
        granted |= !layer->only_narrows;
    }
    return granted;
}

/* Some clouds have their resolver at the same address. */
static bool is_closed_metadata(const struct policy *policy, const struct target *target)
{
    return target->has_address && address_is_metadata(target->peer.address) &&
           target->peer.port != PORT_DNS && !host_allows_this_address(policy, target);
}

struct decision policy_decide(const struct policy *policy, const struct target *target)
{
    if (is_closed_metadata(policy, target))
        return denial(NULL, "a cloud metadata address needs a rule for that one address");
    struct decision whole = {.allowed = true};
    for (size_t index = 0; index < policy->layer_count; index++) {
        const struct policy_layer *layer = &policy->layers[index];
        if (!layer->has[RULES_ALLOW])
            continue;
        struct decision part = decide_layer(layer, target);
        if (!part.allowed)
            return part;
        whole.rule = whole.rule ?: part.rule;
        whole.by_name |= part.by_name;
        whole.is_watched |= part.is_watched;
        whole.intercepted |= find(layer, RULES_INSPECT, covers_name, target) ||
                             find(layer, RULES_CREDENTIALS, covers_name, target);
    }
    return whole;
}

struct decision policy_decide_ingress(const struct policy *policy, uint16_t port)
{
    const struct target target = {.peer.port = port};
    struct decision whole = {.allowed = true};
    for (size_t index = 0; index < policy->layer_count; index++) {
        const struct policy_layer *layer = &policy->layers[index];
        if (!layer->has[RULES_INGRESS])
            continue;
        whole.rule = find(layer, RULES_INGRESS, covers_port, &target);
        if (!whole.rule)
            return denial(NULL, "ingress.ports does not list the port");
    }
    return whole;
}

static const struct rule *find_socket(const struct policy_layer *layer, const char *path)
{
    LIST_FOR_EACH (struct rule, rule, &layer->lists[RULES_HOST_SOCKETS], link) {
        if (strcmp(rule->words.text, path) == 0)
            return rule;
    }
    return NULL;
}

struct decision policy_decide_host_socket(const struct policy *policy, const char *path)
{
    const struct decision unlisted = denial(NULL, "host_sockets does not list it");
    struct decision whole = unlisted;
    for (size_t index = 0; index < policy->layer_count; index++) {
        const struct policy_layer *layer = &policy->layers[index];
        const struct rule *rule = find_socket(layer, path);
        if (!rule && (!layer->only_narrows || layer->has[RULES_HOST_SOCKETS]))
            return unlisted;
        if (!layer->only_narrows)
            whole = (struct decision){.allowed = true, .rule = rule};
    }
    return whole;
}

static bool sets_header(const struct rule *const *rules, size_t count, const char *header)
{
    for (size_t index = 0; index < count; index++) {
        if (strcasecmp(rules[index]->words.header, header) == 0)
            return true;
    }
    return false;
}

size_t policy_credentials(const struct policy *policy, const struct target *target,
                          const struct rule *found[CREDENTIALS_MAX])
{
    size_t count = 0;
    for (size_t index = 0; index < policy->layer_count; index++) {
        LIST_FOR_EACH (struct rule, rule, &policy->layers[index].lists[RULES_CREDENTIALS], link) {
            if (!covers_name(rule, target) || sets_header(found, count, rule->words.header))
                continue;
            if (count == CREDENTIALS_MAX)
                return count + 1;
            found[count++] = rule;
        }
    }
    return count;
}
