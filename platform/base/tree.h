/* Intrusive balanced trees ordered by a 64-bit key. A zeroed tree is empty. */
#pragma once

#include "platform/base/list.h"

struct tree_link {
    struct tree_link *child[2];
    struct tree_link *parent;
    uint64_t key; /* may be changed in place only if the order stays the same */
    int height;   /* zero while in no tree */
};

struct tree {
    struct tree_link *root;
    size_t length;
    /* Optional: recomputes what a node caches about its subtree, from its children. */
    void (*summarize)(struct tree_link *link);
};

/* Equal keys are kept in the order of insertion. */
void tree_insert(struct tree *tree, struct tree_link *link, uint64_t key);
void tree_remove(struct tree *tree, struct tree_link *link);

/* Call after changing something that `summarize` reads. */
void tree_resummarize(struct tree *tree, struct tree_link *link);

struct tree_link *tree_find(const struct tree *tree, uint64_t key);
struct tree_link *tree_at_or_above(const struct tree *tree, uint64_t key);
struct tree_link *tree_at_or_below(const struct tree *tree, uint64_t key);
struct tree_link *tree_next(const struct tree_link *link);
struct tree_link *tree_previous(const struct tree_link *link);

static inline bool tree_is_linked(const struct tree_link *link)
{
    return link->height != 0;
}

#define TREE_FIND(tree, key, type, member) LINK_OWNER(tree_find(tree, key), type, member)
#define TREE_FIRST(tree, type, member) LINK_OWNER(tree_at_or_above(tree, 0), type, member)

/* Declares `item`. The body may remove or free it, but no other member, and may not block. */
#define TREE_FOR_EACH(type, item, tree, member)                                            \
    for (type *item = TREE_FIRST(tree, type, member), *item##_next = NULL;                 \
         item && (item##_next = LINK_OWNER(tree_next(&item->member), type, member), true); \
         item = item##_next)
