#include "gofer/net/policy/resolved.h"

#include <time.h>

#include "gofer/net/loop.h"
#include "platform/base/codec.h"
#include "platform/base/heap.h"

struct known_address {
    struct table_link link;
    struct ip_address address;
    struct list pairs; /* the newest first */
};

struct pair {
    struct list_link by_age;
    struct list_link by_address;
    struct known_address *known;
    struct host_name name;
    int64_t expiry;
};

static struct known_address *find_address(struct resolved *resolved, struct ip_address address)
{
    uint64_t hash = table_hash(0, BYTES_OF(address));
    TABLE_FOR_EACH_MATCH (struct known_address, known, &resolved->addresses, hash, link) {
        if (ip_equal(known->address, address))
            return known;
    }
    return NULL;
}

static struct pair *find_pair(struct known_address *known, const struct host_name *name)
{
    if (!known)
        return NULL;
    LIST_FOR_EACH (struct pair, pair, &known->pairs, by_address) {
        if (strcmp(pair->name.text, name->text) == 0)
            return pair;
    }
    return NULL;
}

static void forget(struct resolved *resolved, struct pair *pair)
{
    list_remove(&pair->by_age);
    list_remove(&pair->by_address);
    if (list_is_empty(&pair->known->pairs)) {
        table_remove(&resolved->addresses, &pair->known->link);
        heap_free(pair->known);
    }
    heap_free(pair);
}

static struct known_address *add_address(struct resolved *resolved, struct ip_address address)
{
    struct known_address *known = NEW(struct known_address);
    if (known) {
        known->address = address;
        table_insert(&resolved->addresses, &known->link, table_hash(0, BYTES_OF(address)));
    }
    return known;
}

static void add_until(struct resolved *resolved, const struct host_name *name,
                      struct ip_address address, int64_t expiry)
{
    AUTO_FREE struct pair *pair = NEW(struct pair);
    if (!pair)
        return;
    struct known_address *known = find_address(resolved, address) ?: add_address(resolved, address);
    if (!known)
        return;
    struct pair *replaced = find_pair(known, name);
    if (replaced && replaced->expiry > expiry)
        expiry = replaced->expiry;
    *pair = (struct pair){.known = known, .name = *name, .expiry = expiry};
    list_prepend(&known->pairs, &pair->by_address);
    list_append(&resolved->pairs, &MOVE(pair)->by_age);
    if (replaced)
        forget(resolved, replaced);
    else if (known->pairs.length > RESOLVED_NAMES_PER_ADDRESS_MAX)
        forget(resolved, LINK_OWNER(known->pairs.last, struct pair, by_address));
    else if (resolved->pairs.length > RESOLVED_PAIRS_MAX)
        forget(resolved, LIST_FRONT(&resolved->pairs, struct pair, by_age));
}

void resolved_add(struct resolved *resolved, const struct host_name *name,
                  struct ip_address address, uint32_t seconds)
{
    add_until(resolved, name, address,
              loop_now() + 1000 * MAX((int64_t)seconds, (int64_t)RESOLVED_SECONDS_MIN));
}

static int64_t real_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec;
}

void resolved_encode(const struct resolved *resolved, struct text *encoded)
{
    int64_t offset = real_seconds() - loop_now() / 1000;
    LIST_FOR_EACH (struct pair, pair, &resolved->pairs, by_age) {
        int64_t expiry = pair->expiry / 1000 + offset;
        uint8_t length = (uint8_t)strlen(pair->name.text);
        text_append(encoded, BYTES_OF(pair->known->address));
        text_append(encoded, BYTES_OF(expiry));
        text_append(encoded, BYTES_OF(length));
        text_append(encoded, bytes_of_string(pair->name.text));
    }
}

void resolved_decode(struct resolved *resolved, struct bytes encoded)
{
    int64_t now = real_seconds();
    for (struct reader reader = reader_make(encoded); reader.rest.length;) {
        struct ip_address address;
        struct host_name name;
        read_into(&reader, SPAN_OF(address));
        int64_t expiry = (int64_t)read_u64(&reader);
        struct bytes text = read_bytes(&reader, read_u8(&reader));
        if (reader.failed || host_name_parse(text, &name))
            return;
        int64_t left = expiry > now ? MIN(expiry - now, (int64_t)UINT32_MAX) : -1;
        add_until(resolved, &name, address, loop_now() + 1000 * left);
    }
}

bool resolved_has(struct resolved *resolved, const struct host_name *name,
                  struct ip_address address)
{
    return find_pair(find_address(resolved, address), name);
}

/* The address alone is not allowed: its newest name that is decides, or else its newest. */
static struct decision decide_by_names(const struct known_address *known,
                                       const struct policy *policy, struct target target,
                                       int64_t now, struct host_name *name)
{
    struct decision chosen = {0};
    LIST_FOR_EACH (struct pair, pair, &known->pairs, by_address) {
        target.name = pair->name;
        struct decision named = policy_decide(policy, &target);
        if (named.allowed && now > pair->expiry)
            named = (struct decision){.reason = "the name's address has expired; look it up again"};
        if (named.allowed || !name->text[0]) {
            *name = pair->name;
            chosen = named;
        }
        if (named.allowed)
            break;
    }
    return chosen;
}

/* The address alone is allowed, but not if it is known only by names that are denied. */
static struct decision restrict_by_names(const struct known_address *known,
                                         const struct policy *policy, struct target target,
                                         struct decision bare, struct host_name *name)
{
    struct decision named = {0};
    bool has_allowed_name = false;
    LIST_FOR_EACH (struct pair, pair, &known->pairs, by_address) {
        target.name = pair->name;
        named = policy_decide(policy, &target);
        has_allowed_name |= named.allowed;
        bare.by_name |= named.intercepted;
    }
    if (has_allowed_name)
        return bare;
    *name = target.name;
    return named;
}

struct decision resolved_decide(struct resolved *resolved, const struct policy *policy,
                                const struct flow *flow, int64_t now, struct host_name *name)
{
    struct target target = {.protocol = flow->protocol, .has_address = true, .peer = flow->peer};
    struct decision bare = policy_decide(policy, &target);
    struct known_address *known = find_address(resolved, flow->peer.address);
    *name = target.name;
    if (!known)
        return bare;
    return bare.allowed ? restrict_by_names(known, policy, target, bare, name)
                        : decide_by_names(known, policy, target, now, name);
}
