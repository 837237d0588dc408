#include "gofer/net/guard.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "gofer/net/policy/audit.h"
#include "gofer/net/policy/envelope.h"
#include "gofer/net/policy/past_peers.h"
#include "gofer/net/policy/resolved.h"
#include "gofer/net/query_streams.h"
#include "platform/base/heap.h"
#include "platform/base/log.h"
#include "platform/host/io.h"

struct guard {
    struct guard_owner *owner;
    struct policy *policy;
    struct resolved resolved;
    struct past_peers past_peers;
    struct audit audit;
    struct source orders;
    struct source proxy;
    struct query_streams query_streams;
};

/* The sandbox ends with the Gofer, so it never runs under half a policy. */
static _Noreturn void give_up(const char *why)
{
    log_debug("%s", why);
    _exit(EXIT_FAILURE);
}

static void hear_proxy(struct source *source, uint32_t events)
{
    (void)events;
    struct guard *guard = CONTAINER_OF(source, struct guard, proxy);
    SCOPED_ENVELOPE(envelope);
    if (envelope_receive(source->fd, &envelope, 0) < 0)
        give_up("the proxy was lost");
    const struct envelope_head *head = &envelope.head;
    struct bytes body = envelope_body(&envelope);
    struct host_name name;
    if (head->kind == ENVELOPE_RESOLVED && !host_name_parse(body, &name))
        resolved_add(&guard->resolved, &name, head->flow.peer.address, (uint32_t)head->token);
    else if (head->kind == ENVELOPE_ANSWER && head->flow.protocol == IPPROTO_TCP)
        query_streams_answer(&guard->query_streams, head->token, body);
    else if (head->kind == ENVELOPE_ANSWER && body.length)
        guard->owner->answer(guard->owner, head->token, head->flow.peer, body);
}

static int watch(struct guard *guard, struct source *source, int fd)
{
    source->fd = fd;
    return fd < 0 ? 0 : loop_watch(guard->owner->loop, source, EPOLLIN);
}

static void take_order(struct source *source, uint32_t events)
{
    (void)events;
    struct guard *guard = CONTAINER_OF(source, struct guard, orders);
    SCOPED_ENVELOPE(envelope);
    if (envelope_receive(source->fd, &envelope, 0) < 0)
        give_up("the keeper was lost");
    if (envelope.head.kind == ENVELOPE_NAMES) {
        envelope_take_names(&envelope, &guard->resolved);
        return;
    }
    policy_free(guard->policy);
    guard->policy = envelope_read_policy(&envelope);
    if (!guard->policy ||
        (guard->proxy.fd < 0 && watch(guard, &guard->proxy, envelope_take(&envelope, 2)) < 0))
        give_up("a new policy cannot be put in force");
    past_peers_age(&guard->past_peers);
    guard->owner->review(guard->owner);
    envelope_confirm(&envelope);
}

static bool ask_proxy(struct guard *guard, const struct flow *flow, uint64_t token,
                      struct bytes query)
{
    struct envelope_head head = {ENVELOPE_QUERY, token, *flow};
    return envelope_send(guard->proxy.fd, &head, query, NULL, MSG_DONTWAIT) == 0;
}

static bool ask_for_stream(struct query_streams *streams, const struct flow *flow, uint64_t token,
                           struct bytes query)
{
    return ask_proxy(CONTAINER_OF(streams, struct guard, query_streams), flow, token, query);
}

size_t guard_descriptors(const struct guard_config *config, int kept[GUARD_DESCRIPTORS_MAX])
{
    if (!config)
        return 0;
    kept[0] = config->orders;
    kept[1] = config->audit;
    kept[2] = config->proxy;
    return 3;
}

int guard_create(const struct guard_config *config, struct guard_owner *owner,
                 struct guard **created)
{
    static const struct guard_config none = {.orders = -1, .audit = -1, .proxy = -1};
    config = config ?: &none;
    AUTO_FREE struct guard *guard = NEW(struct guard);
    OWNED(policy) policy = policy_decode(config->policy);
    if (!guard || !policy)
        return -ENOMEM;
    *guard = (struct guard){.owner = owner,
                            .orders.ready = take_order,
                            .proxy.ready = hear_proxy,
                            .query_streams = {.loop = owner->loop, .ask = ask_for_stream}};
    audit_init(&guard->audit, owner->loop, config->audit);
    TRY(watch(guard, &guard->orders, config->orders));
    TRY(watch(guard, &guard->proxy, config->proxy));
    guard->policy = MOVE(policy);
    *created = MOVE(guard);
    return 0;
}

struct ruling {
    enum passage passage;
    struct decision decision;
    struct host_name name;
};

/* It may be a late reply to what an earlier policy let out, unless the host has opened the port. */
static bool counts_as_egress(const struct guard *guard, const struct flow *flow)
{
    return !flow->inbound ||
           (flow->protocol == IPPROTO_UDP && past_peers_has_earlier(&guard->past_peers, flow) &&
            !policy_host_has(guard->policy, RULES_INGRESS));
}

static struct ruling rule_on(struct guard *guard, const struct flow *flow, int64_t now)
{
    if (!flow->inbound && flow->protocol != IPPROTO_ICMP && flow->peer.port == PORT_DNS &&
        policy_has(guard->policy, RULES_ALLOW))
        return (struct ruling){.passage = PASSAGE_RESOLVER};
    struct flow asked = *flow;
    if (flow->protocol == IPPROTO_ICMP)
        asked.peer.port = 0;
    struct ruling ruling = {.passage = PASSAGE_DENIED};
    if (flow->inbound)
        ruling.decision = policy_decide_ingress(guard->policy, flow->local_port);
    if (!ruling.decision.reason && counts_as_egress(guard, flow))
        ruling.decision =
            resolved_decide(&guard->resolved, guard->policy, &asked, now, &ruling.name);
    bool is_checked =
        (ruling.decision.by_name || ruling.decision.is_watched) && flow->protocol == IPPROTO_TCP;
    if (ruling.decision.allowed)
        ruling.passage = is_checked ? PASSAGE_PROXIED : PASSAGE_DIRECT;
    return ruling;
}

enum passage guard_admit(struct guard *guard, const struct flow *flow)
{
    struct ruling ruling = rule_on(guard, flow, loop_now());
    if (ruling.passage == PASSAGE_DIRECT && flow->protocol == IPPROTO_UDP && !flow->inbound &&
        !past_peers_add(&guard->past_peers, flow))
        return PASSAGE_DENIED;
    if (ruling.passage != PASSAGE_RESOLVER)
        audit_note(&guard->audit, AUDIT_CONNECT, flow, ruling.name.text, &ruling.decision, NULL);
    return ruling.passage;
}

bool guard_still_allows(struct guard *guard, const struct flow *flow, enum passage passage)
{
    struct ruling ruling = rule_on(guard, flow, RESOLVED_ALREADY_OPEN);
    if (ruling.passage == passage ||
        (passage == PASSAGE_PROXIED && ruling.passage == PASSAGE_DIRECT))
        return true;
    struct decision ended = {.rule = ruling.decision.rule,
                             .reason = "the new policy does not let it continue"};
    audit_note(&guard->audit, AUDIT_CONNECT, flow, ruling.name.text, &ended, NULL);
    return false;
}

void guard_note_end(struct guard *guard, const struct flow *flow, uint64_t sent, uint64_t received)
{
    if (guard->audit.source.fd < 0)
        return;
    struct ruling ruling = rule_on(guard, flow, RESOLVED_ALREADY_OPEN);
    if (ruling.passage != PASSAGE_RESOLVER)
        audit_note_close(&guard->audit, flow, ruling.name.text, ruling.decision.rule, sent,
                         received);
}

void guard_carry(struct guard *guard, const struct flow *flow, int guest, int upstream)
{
    if (upstream < 0) {
        query_streams_add(&guard->query_streams, flow, guest);
        return;
    }
    struct envelope_head head = {.kind = ENVELOPE_CARRY, .flow = *flow};
    const int descriptors[] = {guest, upstream, -1};
    if (envelope_send(guard->proxy.fd, &head, (struct bytes){0}, descriptors, MSG_DONTWAIT) < 0)
        audit_note(&guard->audit, AUDIT_CONNECT, flow, "",
                   &(struct decision){.reason = "the proxy is overloaded"}, NULL);
    host_close(guest);
    host_close(upstream);
}

void guard_query(struct guard *guard, const struct flow *flow, uint64_t token, struct bytes query)
{
    ask_proxy(guard, flow, token, query);
}

bool guard_admit_host_socket(struct guard *guard, const struct flow *flow, const char *path)
{
    struct decision decision = policy_decide_host_socket(guard->policy, path);
    struct flow local = *flow;
    local.protocol = 0;
    audit_note(&guard->audit, AUDIT_CONNECT, &local, path, &decision, NULL);
    return decision.allowed;
}
