/* Intrusive hash tables on the Sentry's heap. A zeroed table is empty; insertion cannot fail. */
#pragma once

#include "platform/base/bytes.h"
#include "platform/base/list.h"

struct table_link {
    struct table_link *next;
    uint64_t hash;
};

struct table {
    struct table_link **buckets; /* NULL while `only_bucket` serves */
    struct table_link *only_bucket;
    size_t bucket_count;
    size_t length;
};

/* SipHash-1-3 under a secret key, so a guest cannot choose keys that collide. */
uint64_t table_hash(uint64_t salt, struct bytes key);

void table_insert(struct table *table, struct table_link *link, uint64_t hash);

/* Removing the last member frees the table's own memory. */
void table_remove(struct table *table, struct table_link *link);

struct table_link *table_first_match(struct table *table, uint64_t hash);
struct table_link *table_next_match(const struct table_link *link);

/* Declares `item` and visits the members with this hash. Leave the loop after a removal. */
#define TABLE_FOR_EACH_MATCH(type, item, table, hash, member)                         \
    for (type *item = LINK_OWNER(table_first_match(table, hash), type, member); item; \
         item = LINK_OWNER(table_next_match(&item->member), type, member))
