/*
 * A sandbox's network policy, and every decision made under it. It is a stack of layers, each of
 * which must agree: the host's, and one that the container adds to narrow them. Zeroed is no
 * policy.
 */
#pragma once

#include "gofer/net/policy/pattern.h"
#include "platform/base/list.h"
#include "platform/base/text.h"

enum { POLICY_LAYERS_MAX = 3, POLICY_RULES_MAX = 10000, POLICY_BYTES_MAX = 16 * 1024 * 1024 };

/* These numbers are part of the encoding. */
enum rule_list {
    RULES_ALLOW,
    RULES_DENY,
    RULES_PRIVATE,
    RULES_INSPECT,
    RULES_CREDENTIALS,
    RULES_INGRESS,
    RULES_HOST_SOCKETS,
    RULE_LISTS,
};

/* Each is empty unless the rule is a credential, but for `text`. */
struct rule_words {
    const char *text; /* a pattern, a port or a path */
    const char *header;
    const char *prefix;
    const char *file;
};

struct rule {
    struct list_link link;
    enum rule_list list;
    struct pattern pattern;
    struct rule_words words;
};

struct policy_layer {
    bool only_narrows;    /* it is the container's own, and grants nothing */
    bool has[RULE_LISTS]; /* an empty list differs from none; RULES_ALLOW stands for egress */
    struct list lists[RULE_LISTS];
};

/* Must not be copied or moved. */
struct policy {
    struct policy_layer layers[POLICY_LAYERS_MAX];
    size_t layer_count;
    size_t rule_count;
};

void policy_free(struct policy *policy);
DEFINE_OWNED(policy, policy_free);

/* Starts a layer, to which policy_add then adds. */
struct policy_layer *policy_add_layer(struct policy *policy, bool only_narrows);

/* Copies the words. Gives NULL, or what is wrong with `words.text`. */
const char *policy_add(struct policy *policy, enum rule_list list, struct rule_words words);

/* Encodings can be joined, which stacks their layers. Decoding gives NULL for a bad one. */
void policy_encode_layer(const struct policy_layer *layer, struct text *encoded);
struct policy *policy_decode(struct bytes encoded);

/* Whether any layer has the list; whether one of the host's does. */
bool policy_has(const struct policy *policy, enum rule_list list);
bool policy_host_has(const struct policy *policy, enum rule_list list);

static inline bool policy_intercepts(const struct policy *policy)
{
    return policy_has(policy, RULES_INSPECT) || policy_has(policy, RULES_CREDENTIALS);
}

/* Such as "egress.allow". */
const char *rule_list_name(enum rule_list list);

enum { PROTOCOL_LOOKUP = 0 };

/* A place that the guest wants to reach. A lookup has no port, and at first no address. */
struct target {
    int protocol; /* a flow's, or PROTOCOL_LOOKUP */
    struct host_name name;
    bool is_claimed; /* only the guest says that the name has the address, so it earns nothing */
    bool has_address;
    struct endpoint peer;
};

struct decision {
    bool allowed;
    bool by_name;            /* the address alone would not have been allowed */
    bool is_watched;         /* the address is allowed, but the traffic may show a denied name */
    bool intercepted;        /* the name is under `credentials` or `inspect` */
    const struct rule *rule; /* borrowed from the policy; NULL if none decided */
    const char *reason;      /* for a denial */
};

struct decision policy_decide(const struct policy *policy, const struct target *target);
struct decision policy_decide_ingress(const struct policy *policy, uint16_t port);
struct decision policy_decide_host_socket(const struct policy *policy, const char *path);

enum { CREDENTIALS_MAX = 16 };

/* Those for the target, the first for each header. Gives their count, or one too many. */
size_t policy_credentials(const struct policy *policy, const struct target *target,
                          const struct rule *found[CREDENTIALS_MAX]);
