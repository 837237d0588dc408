/* The policy's decisions. Reserved addresses are tested only here, where nothing is sent. */
#include "gofer/net/loop.h"
#include "gofer/net/policy/resolved.h"
#include "platform/base/heap.h"
#include "tests/unit/unit.h"

static void add(struct policy *policy, enum rule_list list, const char *text)
{
    policy->layers[policy->layer_count - 1].has[list] = true;
    ck_assert_ptr_null(policy_add(policy, list, (struct rule_words){.text = text}));
}

static struct policy *allowing(const char *text)
{
    struct policy *policy = NEW(struct policy);
    policy_add_layer(policy, false);
    add(policy, RULES_ALLOW, text);
    return policy;
}

static struct endpoint endpoint_of(const char *text)
{
    struct pattern pattern;
    ck_assert_ptr_null(pattern_parse(text, &pattern));
    return (struct endpoint){pattern.network.address, pattern.port ?: PORT_HTTP};
}

static bool allows(const struct policy *policy, const char *name, const char *place)
{
    struct target target = {
        .protocol = IPPROTO_TCP, .has_address = true, .peer = endpoint_of(place)};
    host_name_parse(bytes_of_string(name), &target.name);
    return policy_decide(policy, &target).allowed;
}

START_TEST(metadata_opens_only_to_a_rule_of_the_hosts_for_that_address)
{
    static const char *const forms[] = {"169.254.169.254", "::ffff:169.254.169.254",
                                        "64:ff9b::a9fe:a9fe", "fd00:ec2::254", "100.100.100.200"};
    const struct policy none = {0};
    OWNED(policy) wide = allowing("0.0.0.0/0");
    add(wide, RULES_ALLOW, "::/0");
    add(wide, RULES_ALLOW, "a.example");
    add(wide, RULES_PRIVATE, "169.254.0.0/16");
    for (size_t index = 0; index < ARRAY_LENGTH(forms); index++) {
        OWNED(policy) exact = allowing(forms[index]);
        ck_assert(!allows(&none, "", forms[index]) && !allows(wide, "a.example", forms[index]));
        ck_assert(allows(exact, "", forms[index]));
        exact->layers[0].only_narrows = true;
        ck_assert(!allows(exact, "", forms[index]));
    }
    ck_assert(allows(&none, "", "192.0.2.1") && allows(wide, "", "192.0.2.1"));
}

START_TEST(a_name_reaches_private_addresses_only_where_listed)
{
    static const char *const closed[] = {
        "10.78.0.1", "127.0.0.1",          "0.0.0.0",     "172.31.0.1", "::1", "fe80::1",
        "fd12::1",   "::ffff:192.168.0.1", "2002:a00:1::"};
    OWNED(policy) policy = allowing("a.example");
    add(policy, RULES_PRIVATE, "10.77.0.0/24");
    for (size_t index = 0; index < ARRAY_LENGTH(closed); index++)
        ck_assert_msg(!allows(policy, "a.example", closed[index]), "%s", closed[index]);
    ck_assert(allows(policy, "a.example", "10.77.0.9") && allows(policy, "a.example", "192.0.2.1"));
    ck_assert(!allows(policy, "", "10.77.0.9"));
}

START_TEST(wildcards_ports_and_denials)
{
    OWNED(policy) policy = allowing("*.X.example.:443");
    add(policy, RULES_DENY, "up.x.example");
    add(policy, RULES_DENY, "192.0.2.128/25");
    ck_assert(allows(policy, "A.b.x.example.", "192.0.2.1:443"));
    ck_assert(!allows(policy, "a.x.example", "192.0.2.1:444"));
    ck_assert(!allows(policy, "x.example", "192.0.2.1:443"));
    ck_assert(!allows(policy, "evilx.example", "192.0.2.1:443"));
    ck_assert(!allows(policy, "UP.x.example.", "192.0.2.1:443"));
    ck_assert(!allows(policy, "a.x.example", "[::ffff:192.0.2.129]:443"));
}

START_TEST(a_later_layer_only_narrows)
{
    OWNED(policy) policy = allowing("a.example");
    add(policy, RULES_ALLOW, "b.example");
    policy_add_layer(policy, true);
    add(policy, RULES_ALLOW, "b.example");
    add(policy, RULES_ALLOW, "c.example");
    add(policy, RULES_PRIVATE, "10.0.0.0/8");
    ck_assert(allows(policy, "b.example", "192.0.2.1") && !allows(policy, "b.example", "10.0.0.1"));
    ck_assert(!allows(policy, "a.example", "192.0.2.1") &&
              !allows(policy, "c.example", "192.0.2.1"));
}

START_TEST(odd_names_are_no_names)
{
    static const char *const odd[] = {
        "",      ".",          "a..example", "a.example..", "a\n.example", "\xc3\xa9.example",
        "127.1", "0x7f000001", "2130706433"};
    struct host_name name;
    for (size_t index = 0; index < ARRAY_LENGTH(odd); index++)
        ck_assert_ptr_nonnull(host_name_parse(bytes_of_string(odd[index]), &name));
    ck_assert_ptr_nonnull(host_name_parse(bytes_make("a\0.example", 10), &name));
}

START_TEST(a_name_rule_covers_what_was_resolved_and_not_quic)
{
    static struct resolved resolved;
    OWNED(policy) policy = allowing("a.example");
    add(policy, RULES_ALLOW, "a.example:123");
    struct host_name name = {"a.example"}, found;
    struct flow flow = {.protocol = IPPROTO_TCP, .peer = endpoint_of("192.0.2.1:443")};
    ck_assert(!resolved_decide(&resolved, policy, &flow, loop_now(), &found).allowed);
    resolved_add(&resolved, &name, flow.peer.address, 60);
    ck_assert(resolved_decide(&resolved, policy, &flow, loop_now(), &found).by_name);
    flow.protocol = IPPROTO_UDP;
    ck_assert(!resolved_decide(&resolved, policy, &flow, loop_now(), &found).allowed);
    flow.peer.port = 123;
    ck_assert(resolved_decide(&resolved, policy, &flow, loop_now(), &found).allowed);
}

START_TEST(an_address_expires_for_new_flows_only)
{
    static struct resolved resolved;
    OWNED(policy) policy = allowing("a.example");
    struct host_name name = {"a.example"}, found;
    struct flow flow = {.protocol = IPPROTO_TCP, .peer = endpoint_of("192.0.2.1:443")};
    const int64_t least = (int64_t)RESOLVED_SECONDS_MIN * 1000;
    int64_t start = loop_now(), late = start + 2 * least;
    resolved_add(&resolved, &name, flow.peer.address, 0);
    ck_assert(resolved_decide(&resolved, policy, &flow, start + least, &found).allowed);
    ck_assert(!resolved_decide(&resolved, policy, &flow, late, &found).allowed);
    ck_assert(resolved_decide(&resolved, policy, &flow, RESOLVED_ALREADY_OPEN, &found).allowed);

    OWNED(policy) by_address = allowing("192.0.2.1");
    add(by_address, RULES_DENY, "a.example");
    ck_assert(!resolved_decide(&resolved, by_address, &flow, late, &found).allowed);

    resolved_add(&resolved, &name, flow.peer.address, 3 * RESOLVED_SECONDS_MIN);
    resolved_add(&resolved, &name, flow.peer.address, 0);
    ck_assert(resolved_decide(&resolved, policy, &flow, late, &found).allowed);
}

START_TEST(a_denied_name_wins_over_an_address_rule)
{
    static struct resolved resolved;
    OWNED(policy) policy = allowing("192.0.2.0/24");
    add(policy, RULES_DENY, "a.example:443");
    struct host_name found;
    struct flow flow = {.protocol = IPPROTO_TCP, .peer = endpoint_of("192.0.2.1:80")};
    ck_assert(!resolved_decide(&resolved, policy, &flow, 0, &found).is_watched);
    flow.peer.port = PORT_HTTPS;
    ck_assert(resolved_decide(&resolved, policy, &flow, 0, &found).is_watched);
    resolved_add(&resolved, &(struct host_name){"a.example"}, flow.peer.address, 0);
    ck_assert(!resolved_decide(&resolved, policy, &flow, 0, &found).allowed);
    resolved_add(&resolved, &(struct host_name){"b.example"}, flow.peer.address, 0);
    ck_assert(resolved_decide(&resolved, policy, &flow, 0, &found).is_watched);
    flow.protocol = IPPROTO_UDP;
    ck_assert(!resolved_decide(&resolved, policy, &flow, 0, &found).allowed);
    add(policy, RULES_ALLOW, "192.0.2.1:443");
    ck_assert(resolved_decide(&resolved, policy, &flow, 0, &found).allowed);
}

START_TEST(an_intercepted_host_is_allowed_on_its_tls_port)
{
    OWNED(policy) policy = allowing("a.example");
    add(policy, RULES_INSPECT, "b.example");
    add(policy, RULES_INSPECT, "c.example:8443");
    add(policy, RULES_INSPECT, "*.example");
    ck_assert(allows(policy, "b.example", "192.0.2.1:443"));
    ck_assert(!allows(policy, "b.example", "192.0.2.1:80"));
    ck_assert(!allows(policy, "b.example", "10.0.0.1:443"));
    ck_assert(allows(policy, "c.example", "192.0.2.1:8443"));
    ck_assert(!allows(policy, "c.example", "192.0.2.1:443"));
    ck_assert(!allows(policy, "d.example", "192.0.2.1:443"));
    struct target quic = {.protocol = IPPROTO_UDP, .name = {"b.example"}, .peer.port = PORT_HTTPS};
    ck_assert(!policy_decide(policy, &quic).allowed);
    add(policy, RULES_DENY, "b.example");
    ck_assert(!allows(policy, "b.example", "192.0.2.1:443"));

    policy_add_layer(policy, true);
    add(policy, RULES_ALLOW, "a.example");
    add(policy, RULES_INSPECT, "d.example");
    ck_assert(!allows(policy, "d.example", "192.0.2.1:443"));
    ck_assert(!allows(policy, "c.example", "192.0.2.1:8443"));
}

UNIT_MAIN("policy", a_denied_name_wins_over_an_address_rule, an_address_expires_for_new_flows_only,
          an_intercepted_host_is_allowed_on_its_tls_port,
          metadata_opens_only_to_a_rule_of_the_hosts_for_that_address,
          a_name_reaches_private_addresses_only_where_listed, wildcards_ports_and_denials,
          a_later_layer_only_narrows, odd_names_are_no_names,
          a_name_rule_covers_what_was_resolved_and_not_quic)
