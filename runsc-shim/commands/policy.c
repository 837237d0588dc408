#include <stdio.h>

#include "runsc-shim/commands/commands.h"
#include "runsc-shim/policy/keeper.h"
#include "runsc-shim/policy/load.h"

enum { EXIT_DENIED = 2 };

static void warn_of_idle_rules(const struct policy *policy, enum rule_list list)
{
    LIST_FOR_EACH (struct rule, rule, &policy->layers[0].lists[list], link) {
        struct target target = {.protocol = IPPROTO_TCP,
                                .name = rule->pattern.name,
                                .peer.port = rule->pattern.port ?: PORT_HTTPS};
        if (rule->pattern.kind != PATTERN_NAME || policy_decide(policy, &target).allowed)
            continue;
        fail("%s has %s, which egress.deny denies", rule_list_name(list), rule->words.text);
        failure_warn();
    }
}

static int explain(const struct policy *policy, const char *place)
{
    SCOPED_TEXT(ascii);
    struct pattern pattern = {0};
    const char *complaint = pattern_to_ascii(place, &ascii) ?: pattern_parse(ascii.data, &pattern);
    bool is_address = pattern_is_one_address(&pattern);
    if (complaint || !pattern.port || !(is_address || pattern.kind == PATTERN_NAME))
        return fail("cannot check \"%s\": %s", place, complaint ?: "write it as HOST:PORT");
    struct target target = {.protocol = IPPROTO_TCP,
                            .name = pattern.name,
                            .has_address = is_address,
                            .peer = {pattern.network.address, pattern.port}};
    struct decision decision = policy_decide(policy, &target);
    printf("%s is %s%s", ascii.data,
           decision.allowed ? "allowed" : "denied: ", decision.reason ?: "");
    if (decision.rule)
        printf(" (%s %s)", rule_list_name(decision.rule->list), decision.rule->words.text);
    printf("%s\n", decision.intercepted ? "; its TLS is intercepted" : "");
    return decision.allowed ? 0 : EXIT_DENIED;
}

static int check(const char *path, const char *place)
{
    SCOPED_TEXT(encoded);
    TRY(policy_load_file(path, &encoded, &(struct run_limits){0}));
    OWNED(policy) policy = policy_decode(text_bytes(&encoded));
    if (!policy)
        return fail("out of memory");
    TRY(secrets_check(policy, NULL));
    if (place)
        return explain(policy, place);
    warn_of_idle_rules(policy, RULES_CREDENTIALS);
    warn_of_idle_rules(policy, RULES_INSPECT);
    printf("The policy is valid%s.\n",
           policy_has(policy, RULES_ALLOW) ? "" : ", and does not limit egress");
    return 0;
}

static int set(const struct settings *settings, const char *id, const char *path)
{
    SCOPED_TEXT(encoded);
    struct run_limits limits = {0};
    TRY(policy_load_file(path, &encoded, &limits));
    if (run_limits_exist(&limits))
        return fail("%s has limits, which are fixed when a sandbox starts; leave them out, and "
                    "the sandbox keeps its own",
                    path);
    SCOPED_CONTAINER(container);
    TRY(container_open(&container, settings->root, id));
    TRY(container_lock(&container));
    if (container.status != CREATED && container.status != RUNNING)
        return fail("cannot set the policy of container %s, which is %s", id,
                    status_name(container.status));
    return keeper_set_policy(&container, path, text_bytes(&encoded));
}

static int manage_policy(const struct settings *settings, char **arguments)
{
    int count = TRY(options_parse(&policy_command.syntax, NO_OPTIONS, arguments));
    if (strcmp(arguments[0], "check") == 0)
        return check(arguments[1], arguments[2]);
    if (strcmp(arguments[0], "set") == 0 && count == 3)
        return set(settings, arguments[1], arguments[2]);
    return fail("usage: runsc-c policy %s", policy_command.syntax.operands);
}

const struct command policy_command = {{"policy", "check FILE [HOST:PORT] | set ID FILE",
                                        "Check a network policy, or replace a container's", 2, 3,
                                        false},
                                       manage_policy};
