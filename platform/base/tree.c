/* An AVL tree with parent pointers, so that nothing recurses. */
#include "platform/base/tree.h"

enum { LEFT, RIGHT };

static int height_of(const struct tree_link *link)
{
    return link ? link->height : 0;
}

static void refresh(struct tree *tree, struct tree_link *link)
{
    link->height = 1 + MAX(height_of(link->child[LEFT]), height_of(link->child[RIGHT]));
    if (tree->summarize)
        tree->summarize(link);
}

static void set_child(struct tree_link *parent, int side, struct tree_link *child)
{
    parent->child[side] = child;
    if (child)
        child->parent = parent;
}

static void take_place_of(struct tree *tree, struct tree_link *old, struct tree_link *heir)
{
    if (old->parent) {
        set_child(old->parent, old->parent->child[RIGHT] == old, heir);
        return;
    }
    tree->root = heir;
    if (heir)
        heir->parent = NULL;
}

/* Lifts the child on `side` above `link` and returns it. */
static struct tree_link *rotate(struct tree *tree, struct tree_link *link, int side)
{
    struct tree_link *lifted = link->child[side];
    CHECK(lifted);
    take_place_of(tree, link, lifted);
    set_child(link, side, lifted->child[!side]);
    set_child(lifted, !side, link);
    refresh(tree, link);
    refresh(tree, lifted);
    return lifted;
}

void tree_resummarize(struct tree *tree, struct tree_link *link)
{
    for (; link; link = link->parent) {
        refresh(tree, link);
        int lean = height_of(link->child[RIGHT]) - height_of(link->child[LEFT]);
        if (lean >= -1 && lean <= 1)
            continue;
        int side = lean > 0;
        struct tree_link *heavy = link->child[side];
        CHECK(heavy);
        if (height_of(heavy->child[!side]) > height_of(heavy->child[side]))
            rotate(tree, heavy, !side);
        link = rotate(tree, link, side);
    }
}

void tree_insert(struct tree *tree, struct tree_link *link, uint64_t key)
{
    CHECK(!tree_is_linked(link));
    struct tree_link *parent = NULL;
    struct tree_link **place = &tree->root;
    while (*place) {
        parent = *place;
        place = &parent->child[key >= parent->key];
    }
    *link = (struct tree_link){.parent = parent, .key = key};
    *place = link;
    tree->length++;
    tree_resummarize(tree, link);
}

static struct tree_link *outermost(struct tree_link *link, int side)
{
    while (link->child[side])
        link = link->child[side];
    return link;
}

void tree_remove(struct tree *tree, struct tree_link *link)
{
    CHECK(tree_is_linked(link));
    struct tree_link *lowest_changed = link->parent;
    if (link->child[LEFT] && link->child[RIGHT]) {
        struct tree_link *heir = outermost(link->child[RIGHT], LEFT);
        lowest_changed = heir->parent == link ? heir : heir->parent;
        take_place_of(tree, heir, heir->child[RIGHT]);
        set_child(heir, LEFT, link->child[LEFT]);
        set_child(heir, RIGHT, link->child[RIGHT]);
        take_place_of(tree, link, heir);
    } else {
        take_place_of(tree, link, link->child[!link->child[LEFT]]);
    }
    *link = (struct tree_link){.key = link->key};
    tree->length--;
    tree_resummarize(tree, lowest_changed);
}

struct tree_link *tree_at_or_above(const struct tree *tree, uint64_t key)
{
    struct tree_link *best = NULL;
    for (struct tree_link *link = tree->root; link; link = link->child[link->key < key]) {
        if (link->key >= key)
            best = link;
    }
    return best;
}

struct tree_link *tree_at_or_below(const struct tree *tree, uint64_t key)
{
    struct tree_link *best = NULL;
    for (struct tree_link *link = tree->root; link; link = link->child[link->key <= key]) {
        if (link->key <= key)
            best = link;
    }
    return best;
}

struct tree_link *tree_find(const struct tree *tree, uint64_t key)
{
    struct tree_link *link = tree_at_or_above(tree, key);
    return link && link->key == key ? link : NULL;
}

static struct tree_link *neighbour(const struct tree_link *link, int side)
{
    if (link->child[side])
        return outermost(link->child[side], !side);
    while (link->parent && link->parent->child[side] == link)
        link = link->parent;
    return link->parent;
}

struct tree_link *tree_next(const struct tree_link *link)
{
    return neighbour(link, RIGHT);
}

struct tree_link *tree_previous(const struct tree_link *link)
{
    return neighbour(link, LEFT);
}
