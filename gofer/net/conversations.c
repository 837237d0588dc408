/*
 * A conversation is the datagrams between one socket and one peer. Whichever side speaks first is
 * the one that the guard judges, so replies pass in both directions.
 */
#include "gofer/net/broker.h"

/* Beyond this many, the one that has been silent longest is forgotten. */
enum { CONVERSATIONS_MAX = 65536 };

enum { DOMAIN_PORT = 53 };

struct conversation {
    struct held *held;
    struct table_link table_link;
    struct list_link held_link, use_link;
    struct flow flow;
    enum passage passage;
    uint64_t sent, received;
};

static uint64_t hash_of(const struct held *held, const struct endpoint *peer)
{
    return table_hash(held->link.key << 16 | peer->port, BYTES_OF(peer->address));
}

static void silence(struct conversation *conversation)
{
    if (conversation->passage == PASSAGE_DIRECT)
        guard_note_end(conversation->held->broker->guard, &conversation->flow, conversation->sent,
                       conversation->received);
    conversation->passage = PASSAGE_DENIED;
    conversation->sent = conversation->received = 0;
}

static void forget(struct conversation *conversation)
{
    struct broker *broker = conversation->held->broker;
    silence(conversation);
    table_remove(&broker->conversations, &conversation->table_link);
    list_remove(&conversation->held_link);
    list_remove(&conversation->use_link);
    heap_free(conversation);
}

static struct conversation *find(struct held *held, const struct endpoint *peer)
{
    TABLE_FOR_EACH_MATCH (struct conversation, conversation, &held->broker->conversations,
                          hash_of(held, peer), table_link) {
        if (conversation->held == held && endpoint_equal(conversation->flow.peer, *peer))
            return conversation;
    }
    return NULL;
}

static struct conversation *begin(struct held *held, const struct flow *flow)
{
    struct broker *broker = held->broker;
    enum passage passage = guard_admit(broker->guard, flow);
    if (passage != PASSAGE_DIRECT && (passage != PASSAGE_RESOLVER || flow->inbound))
        return NULL;
    if (broker->conversations_by_use.length == CONVERSATIONS_MAX)
        forget(LIST_FRONT(&broker->conversations_by_use, struct conversation, use_link));
    struct conversation *conversation = NEW(struct conversation);
    if (!conversation)
        return NULL;
    *conversation = (struct conversation){.held = held, .flow = *flow, .passage = passage};
    table_insert(&broker->conversations, &conversation->table_link, hash_of(held, &flow->peer));
    list_append(&held->conversations, &conversation->held_link);
    return conversation;
}

enum passage conversation_pass(struct held *held, const struct flow *flow, size_t length)
{
    struct conversation *conversation = find(held, &flow->peer);
    /* A peer must not make itself the guest's name server by speaking first. */
    if (conversation && conversation->flow.inbound && !flow->inbound &&
        flow->peer.port == DOMAIN_PORT)
        forget(MOVE(conversation));
    if (!conversation)
        conversation = begin(held, flow);
    else if (conversation->passage == PASSAGE_DENIED && !flow->inbound)
        conversation->passage = guard_admit(held->broker->guard, flow);
    if (!conversation)
        return PASSAGE_DENIED;
    list_remove(&conversation->use_link);
    list_append(&held->broker->conversations_by_use, &conversation->use_link);
    if (conversation->passage == PASSAGE_DIRECT)
        *(flow->inbound ? &conversation->received : &conversation->sent) += length;
    return conversation->passage;
}

void conversations_end(struct held *held)
{
    LIST_FOR_EACH (struct conversation, conversation, &held->conversations, held_link)
        forget(conversation);
}

/* One that the guest began stays, silenced, lest the peer's next reply begin it anew as inbound. */
void conversations_review(struct broker *broker)
{
    LIST_FOR_EACH (struct conversation, conversation, &broker->conversations_by_use, use_link) {
        bool was_silent = conversation->passage == PASSAGE_DENIED;
        bool allowed = guard_still_allows(broker->guard, &conversation->flow,
                                          was_silent ? PASSAGE_DIRECT : conversation->passage);
        if (allowed ? was_silent : conversation->flow.inbound)
            forget(conversation);
        else if (!allowed)
            silence(conversation);
    }
}
