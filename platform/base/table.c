#include "platform/base/table.h"

#include "platform/base/heap.h"
#include "platform/base/random.h"

enum { MEMBERS_IN_ONLY_BUCKET = 8, BUCKETS_MIN = 32, GROWTH = 4, BUCKETS_PER_MEMBER_MAX = 32 };

static uint64_t rotate_left(uint64_t value, unsigned bits)
{
    return value << bits | value >> (64 - bits);
}

static inline void sip_round(uint64_t state[4])
{
    state[0] += state[1];
    state[2] += state[3];
    state[1] = rotate_left(state[1], 13) ^ state[0];
    state[3] = rotate_left(state[3], 16) ^ state[2];
    state[0] = rotate_left(state[0], 32) + state[3];
    state[2] += state[1];
    state[1] = rotate_left(state[1], 17) ^ state[2];
    state[3] = rotate_left(state[3], 21) ^ state[0];
    state[2] = rotate_left(state[2], 32);
}

static inline void sip_absorb(uint64_t state[4], uint64_t word)
{
    state[3] ^= word;
    sip_round(state);
    state[0] ^= word;
}

uint64_t table_hash(uint64_t salt, struct bytes key)
{
    static uint64_t secret[2];
    if (!secret[0])
        random_fill(SPAN_OF(secret));
    uint64_t state[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
                         secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
    sip_absorb(state, salt);
    uint64_t last = (uint64_t)(key.length + sizeof(salt)) << 56;
    for (; key.length >= sizeof(uint64_t); key = bytes_after(key, sizeof(uint64_t))) {
        uint64_t word = 0;
        span_copy(SPAN_OF(word), key);
        sip_absorb(state, word);
    }
    for (size_t index = 0; index < key.length; index++)
        last |= (uint64_t)key.data[index] << (8 * index);
    sip_absorb(state, last);
    state[2] ^= 0xff;
    for (int round = 0; round < 3; round++)
        sip_round(state);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

static struct table_link **bucket_of(struct table *table, uint64_t hash)
{
    return table->buckets ? &table->buckets[hash & (table->bucket_count - 1)] : &table->only_bucket;
}

static void push(struct table *table, struct table_link *link)
{
    struct table_link **bucket = bucket_of(table, link->hash);
    link->next = *bucket;
    *bucket = link;
}

/* Without memory the table only gets slower. */
static void resize(struct table *table)
{
    struct table old = *table;
    size_t count = BUCKETS_MIN;
    while (count <= old.length)
        count *= GROWTH;
    struct table_link **buckets = NEW_ARRAY(struct table_link *, count);
    if (!buckets)
        return;
    *table = (struct table){buckets, NULL, count, old.length};
    for (size_t index = 0; index < MAX(old.bucket_count, (size_t)1); index++) {
        for (struct table_link *link = *bucket_of(&old, index), *next = NULL; link; link = next) {
            next = link->next;
            push(table, link);
        }
    }
    heap_free(old.buckets);
}

/* It shrinks here too, so that a removal never allocates or moves another member. */
void table_insert(struct table *table, struct table_link *link, uint64_t hash)
{
    if (table->length >= MAX(table->bucket_count, (size_t)MEMBERS_IN_ONLY_BUCKET) ||
        table->length < table->bucket_count / BUCKETS_PER_MEMBER_MAX)
        resize(table);
    link->hash = hash;
    push(table, link);
    table->length++;
}

void table_remove(struct table *table, struct table_link *link)
{
    struct table_link **place = bucket_of(table, link->hash);
    for (; *place != link; place = &(*place)->next)
        CHECK(*place);
    *place = MOVE(link->next);
    if (--table->length == 0) {
        heap_free(table->buckets);
        *table = (struct table){0};
    }
}

static struct table_link *first_with_hash(struct table_link *link, uint64_t hash)
{
    while (link && link->hash != hash)
        link = link->next;
    return link;
}

struct table_link *table_first_match(struct table *table, uint64_t hash)
{
    return first_with_hash(*bucket_of(table, hash), hash);
}

struct table_link *table_next_match(const struct table_link *link)
{
    return first_with_hash(link->next, link->hash);
}
