/* What the network lets out and in. Every layer of a policy must allow it. */
#include "runsc-shim/explain/explain.h"

static const char *join_rules(struct text *text, const struct list *rules)
{
    LIST_FOR_EACH (struct rule, rule, rules, link)
        text_printf(text, "%s%s", text->length ? ", " : "", rule->words.text);
    return text->data;
}

/* Every name, or half of all addresses or more, on whichever port. */
static bool is_wide_open(const char *pattern)
{
    const char *slash = strchr(pattern, '/');
    if (slash)
        return strspn(&slash[1], "0123456789") == 1 && slash[1] <= '1';
    return pattern[0] == '*' && pattern[1] != '.';
}

static bool limits_egress(const struct policy_layer *layer)
{
    LIST_FOR_EACH (struct rule, rule, &layer->lists[RULES_ALLOW], link) {
        if (is_wide_open(rule->words.text))
            return false;
    }
    return layer->has[RULES_ALLOW];
}

static void explain_egress(struct explanation *explanation, const struct policy_layer *layer,
                           bool is_further)
{
    SCOPED_TEXT(allowed);
    SCOPED_TEXT(denied);
    join_rules(&allowed, &layer->lists[RULES_ALLOW]);
    LIST_FOR_EACH (struct rule, rule, &layer->lists[RULES_INSPECT], link) {
        if (rule->words.text[0] != '*')
            text_printf(&allowed, "%s%s", allowed.length ? ", " : "", rule->words.text);
    }
    LIST_FOR_EACH (struct rule, rule, &layer->lists[RULES_CREDENTIALS], link) {
        if (rule->words.text[0] != '*')
            text_printf(&allowed, "%s%s", allowed.length ? ", " : "", rule->words.text);
        add_finding(explanation, CREDENTIALS, "injected", rule->words.text,
                    "The header %s for %s, which it can use but not read.", rule->words.header,
                    rule->words.text);
    }
    join_rules(&denied, &layer->lists[RULES_DENY]);
    if (allowed.length)
        add_finding(explanation, LEAVES, "egress", allowed.data, "%s %s%s%s.",
                    is_further ? "And of that only traffic to" : "Traffic to", allowed.data,
                    denied.length ? ", but not to " : "", denied.data ?: "");
    else
        add_finding(explanation, LEAVES, "no-egress", NULL, "No traffic that it starts itself.");
}

static void explain_ingress(struct explanation *explanation, const struct policy_layer *layer)
{
    SCOPED_TEXT(ports);
    if (join_rules(&ports, &layer->lists[RULES_INGRESS]))
        add_finding(explanation, LEAVES, "ingress", ports.data,
                    "Replies to whoever connects to port %s.", ports.data);
    LIST_FOR_EACH (struct rule, rule, &layer->lists[RULES_HOST_SOCKETS], link)
        add_finding(explanation, LEAVES, "host-socket", rule->words.text,
                    "Requests to the host's socket %s.", rule->words.text);
}

void explain_network(struct explanation *explanation)
{
    if (word_is(explanation->summary, "network", "none")) {
        add_finding(explanation, INSIDE, "loopback", NULL,
                    "A loopback of its own. There is no other network, in or out.");
        return;
    }
    if (!word_is(explanation->summary, "network", "own"))
        add_finding(
            explanation, SHARES, "network", NULL, "%s network, with its addresses and ports.",
            word_is(explanation->summary, "network", "host") ? "The host's" : "An existing");
    bool has_egress = false, is_limited = false;
    for (size_t index = 0; index < explanation->policy->layer_count; index++) {
        const struct policy_layer *layer = &explanation->policy->layers[index];
        if (layer->has[RULES_ALLOW])
            explain_egress(explanation, layer, has_egress);
        explain_ingress(explanation, layer);
        has_egress |= layer->has[RULES_ALLOW];
        is_limited |= limits_egress(layer);
    }
    if (!has_egress)
        add_finding(explanation, LEAVES, "egress", "*",
                    "Traffic to anywhere that its network reaches, but for cloud metadata.");
    if (!policy_has(explanation->policy, RULES_INGRESS))
        add_finding(explanation, LEAVES, "ingress", "*",
                    "Replies to whoever connects to any port.");
    if (!is_limited)
        add_finding(explanation, WARNINGS, "open-egress", NULL,
                    "Egress is open: whatever it can read, it can send anywhere.");
}
