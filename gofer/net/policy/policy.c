/* Building a policy, and its encoding. */
#include "gofer/net/policy/policy.h"

#include "platform/base/heap.h"
#include "platform/host/control.h"

enum { ENCODING_VERSION = 1 };

const char *rule_list_name(enum rule_list list)
{
    static const char *const names[RULE_LISTS] = {
        "egress.allow",   "egress.deny",        "egress.resolve_to_private",
        "egress.inspect", "egress.credentials", "ingress.ports",
        "host_sockets"};
    return names[list];
}

static void rule_free(struct rule *rule)
{
    heap_free((char *)rule->words.text);
    heap_free((char *)rule->words.header);
    heap_free((char *)rule->words.prefix);
    heap_free((char *)rule->words.file);
    heap_free(rule);
}

DEFINE_OWNED(rule, rule_free);

void policy_free(struct policy *policy)
{
    for (size_t layer = 0; policy && layer < policy->layer_count; layer++) {
        for (size_t list = 0; list < RULE_LISTS; list++) {
            LIST_FOR_EACH (struct rule, rule, &policy->layers[layer].lists[list], link)
                rule_free(rule);
        }
    }
    heap_free(policy);
}

struct policy_layer *policy_add_layer(struct policy *policy, bool only_narrows)
{
    CHECK(policy->layer_count < POLICY_LAYERS_MAX);
    struct policy_layer *layer = &policy->layers[policy->layer_count++];
    layer->only_narrows = only_narrows;
    return layer;
}

static const char *check_socket_path(const char *path)
{
    const char *last = strrchr(path, '/');
    if (path[0] != '/' || !last[1] || strstr(path, "//") || strstr(path, "/./") ||
        strstr(path, "/../") || strchr(path, '*'))
        return "it must be a socket's full path in the container, with no dots or stars for parts";
    return NULL;
}

static const char *parse_text(enum rule_list list, const char *text, struct pattern *pattern)
{
    if (list == RULES_HOST_SOCKETS)
        return check_socket_path(text);
    if (list == RULES_INGRESS)
        return port_parse(bytes_of_string(text), &pattern->port);
    const char *complaint = pattern_parse(text, pattern);
    bool is_network = pattern->kind == PATTERN_NETWORK;
    if (complaint)
        return complaint;
    if (list == RULES_PRIVATE && (!is_network || pattern->port))
        return "this list takes addresses and networks without ports, such as 10.0.0.0/24";
    if ((list == RULES_INSPECT || list == RULES_CREDENTIALS) && is_network)
        return "only a name can be intercepted, not an address";
    if (list == RULES_CREDENTIALS && pattern->kind == PATTERN_ANY_NAME)
        return "that would send the secret to every host";
    return NULL;
}

static const char *copy_word(const char *word)
{
    return heap_string(bytes_of_string(word ?: ""));
}

const char *policy_add(struct policy *policy, enum rule_list list, struct rule_words words)
{
    struct pattern pattern = {0};
    const char *complaint = parse_text(list, words.text, &pattern);
    if (complaint)
        return complaint;
    if (policy->rule_count == POLICY_RULES_MAX)
        return "a policy has at most 10000 entries";
    OWNED(rule) rule = NEW(struct rule);
    if (!rule)
        return "out of memory";
    *rule = (struct rule){.list = list, .pattern = pattern};
    rule->words = (struct rule_words){copy_word(words.text), copy_word(words.header),
                                      copy_word(words.prefix), copy_word(words.file)};
    if (!rule->words.text || !rule->words.header || !rule->words.prefix || !rule->words.file)
        return "out of memory";
    list_append(&policy->layers[policy->layer_count - 1].lists[list], &MOVE(rule)->link);
    policy->rule_count++;
    return NULL;
}

bool policy_has(const struct policy *policy, enum rule_list list)
{
    for (size_t layer = 0; layer < policy->layer_count; layer++) {
        if (policy->layers[layer].has[list])
            return true;
    }
    return false;
}

bool policy_host_has(const struct policy *policy, enum rule_list list)
{
    for (size_t layer = 0; layer < policy->layer_count; layer++) {
        if (policy->layers[layer].has[list] && !policy->layers[layer].only_narrows)
            return true;
    }
    return false;
}

void policy_encode_layer(const struct policy_layer *layer, struct text *encoded)
{
    control_add_u32(encoded, ENCODING_VERSION);
    control_add_u8(encoded, layer->only_narrows);
    for (size_t list = 0; list < RULE_LISTS; list++) {
        control_add_u8(encoded, layer->has[list]);
        control_add_u32(encoded, layer->lists[list].length);
        LIST_FOR_EACH (struct rule, rule, &layer->lists[list], link) {
            control_add_string(encoded, rule->words.text);
            control_add_string(encoded, rule->words.header);
            control_add_string(encoded, rule->words.prefix);
            control_add_string(encoded, rule->words.file);
        }
    }
}

static bool decode_layer(struct policy *policy, struct reader *reader)
{
    if (read_u32(reader) != ENCODING_VERSION || policy->layer_count == POLICY_LAYERS_MAX)
        return false;
    struct policy_layer *layer = policy_add_layer(policy, read_u8(reader));
    for (size_t list = 0; list < RULE_LISTS; list++) {
        layer->has[list] = read_u8(reader);
        for (uint32_t count = control_read_count(reader); count > 0; count--) {
            struct rule_words words = {.text = control_read_string(reader)};
            words.header = control_read_string(reader);
            words.prefix = control_read_string(reader);
            words.file = control_read_string(reader);
            if (policy_add(policy, list, words))
                return false;
        }
    }
    return !reader->failed;
}

struct policy *policy_decode(struct bytes encoded)
{
    OWNED(policy) policy = NEW(struct policy);
    struct reader reader = reader_make(encoded);
    while (policy && reader.rest.length) {
        if (!decode_layer(policy, &reader))
            return NULL;
    }
    return MOVE(policy);
}
