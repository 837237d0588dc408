/*
 * A policy file, a narrowing of it, a name and a place. Whatever they are, a narrowing allows
 * nothing more and a denied name is denied. The file is also read as a host config and as an
 * encoding.
 */
#include "platform/base/heap.h"
#include "runsc-shim/failure.h"
#include "runsc-shim/policy/load.h"
#include "tests/fuzz/fuzz.h"

void fuzz_set_up(void)
{
}

static int load(struct bytes content, bool only_narrows, struct text *encoded)
{
    __attribute__((cleanup(json_file_free))) struct json_file file = {0};
    SCOPED_TEXT(text);
    text_append(&text, content);
    TRY(json_file_parse(&file, &text, "policy"));
    return policy_load_json(json_root(&file), only_narrows, encoded, &(struct run_limits){0});
}

static void load_as_host_config(struct bytes content)
{
    __attribute__((cleanup(json_file_free))) struct json_file file = {0};
    const char *value = NULL;
    bool flag = false;
    const struct option options[] = {
        {.name = "policy", .value = &value}, {.name = "debug", .flag = &flag}, {0}};
    fuzz_write_file("host.json", content);
    host_config_load(&file, "host.json", options);
    failure_forget();
}

static struct target read_target(struct reader *input)
{
    static const int protocols[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP, PROTOCOL_LOOKUP};
    struct target target = {0};
    struct host_name again;
    if (!host_name_parse(fuzz_read_line(input), &target.name))
        CHECK(!host_name_parse(bytes_of_string(target.name.text), &again) &&
              strcmp(again.text, target.name.text) == 0);
    AUTO_FREE char *place = heap_string(fuzz_read_line(input));
    struct pattern pattern = {0};
    target.has_address = !pattern_parse(place, &pattern) && pattern_is_one_address(&pattern);
    target.peer = (struct endpoint){pattern.network.address, pattern.port};
    uint8_t choice = read_u8(input);
    target.protocol = protocols[choice % ARRAY_LENGTH(protocols)];
    target.is_claimed = choice >> 7;
    return target;
}

static void compare(const struct policy *wide, struct policy *narrow, const struct target *target)
{
    struct decision decision = policy_decide(narrow, target);
    CHECK(decision.allowed == !decision.reason);
    CHECK(!decision.allowed || policy_decide(wide, target).allowed);
    CHECK(!policy_decide_ingress(narrow, target->peer.port).allowed ||
          policy_decide_ingress(wide, target->peer.port).allowed);
    CHECK(!policy_decide_host_socket(narrow, "/run/socket").allowed ||
          policy_decide_host_socket(wide, "/run/socket").allowed);
    const struct rule *found[CREDENTIALS_MAX];
    CHECK(policy_credentials(narrow, target, found) == policy_credentials(wide, target, found));
    if (decision.allowed && target->name.text[0] &&
        narrow->layers[narrow->layer_count - 1].has[RULES_ALLOW]) {
        CHECK(!policy_add(narrow, RULES_DENY, (struct rule_words){.text = target->name.text}));
        CHECK(!policy_decide(narrow, target).allowed);
    }
}

static void load_and_decide(struct bytes content, struct reader *input)
{
    SCOPED_TEXT(encoded);
    SCOPED_TEXT(narrowing);
    if (load(content, false, &encoded) < 0)
        return;
    OWNED(policy) wide = policy_decode(text_bytes(&encoded));
    if (load(fuzz_read_line(input), true, &narrowing) == 0)
        text_append(&encoded, text_bytes(&narrowing));
    OWNED(policy) narrow = policy_decode(text_bytes(&encoded));
    CHECK(wide && narrow);
    struct target target = read_target(input);
    compare(wide, narrow, &target);
}

void fuzz_one(struct bytes input)
{
    policy_free(policy_decode(input));
    struct reader reader = reader_make(input);
    struct bytes content = fuzz_read_line(&reader);
    load_as_host_config(content);
    load_and_decide(content, &reader);
    failure_forget();
}
