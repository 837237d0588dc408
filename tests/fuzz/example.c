#include "tests/fuzz/example.h"

#include <poll.h>
#include <sys/socket.h>

#include "platform/base/heap.h"

enum { TURNS_MAX = 100000 };

static void add(struct policy *policy, enum rule_list list, const char *text)
{
    policy->layers[0].has[list] = true;
    CHECK(!policy_add(policy, list, (struct rule_words){text, "X-Key", "", "/key"}));
}

void example_policy_encode(struct text *encoded)
{
    OWNED(policy) policy = NEW(struct policy);
    struct policy_layer *layer = policy_add_layer(policy, false);
    add(policy, RULES_ALLOW, "a.example");
    add(policy, RULES_ALLOW, "*.a.example");
    add(policy, RULES_ALLOW, "127.0.0.3");
    add(policy, RULES_DENY, "deny.a.example:80");
    add(policy, RULES_CREDENTIALS, "key.example");
    policy_encode_layer(layer, encoded);
}

struct ip_address example_address(const char *text)
{
    struct pattern pattern;
    CHECK(!pattern_parse(text, &pattern));
    return pattern.network.address;
}

void example_proxy_init(struct proxy *proxy)
{
    SCOPED_TEXT(encoded);
    example_policy_encode(&encoded);
    proxy->policy = policy_decode(text_bytes(&encoded));
    CHECK(proxy->policy && loop_init(&proxy->loop) == 0);
    audit_init(&proxy->audit, &proxy->loop, -1);
    struct ip_address address = example_address("192.0.2.1");
    resolved_add(&proxy->resolved, &(struct host_name){"a.example"}, address, 0);
    resolved_add(&proxy->resolved, &(struct host_name){"key.example"}, address, 0);
}

void example_pair(int type, int ends[2])
{
    CHECK(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
}

/* A source that stays ready for ever would spin a core. */
void example_settle(struct loop *loop)
{
    for (int turn = 0; poll(&(struct pollfd){loop->fd, POLLIN, 0}, 1, 0) > 0; turn++)
        CHECK(turn < TURNS_MAX && loop_turn(loop, 0) == 0);
}
