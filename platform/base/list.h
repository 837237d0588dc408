/* Intrusive doubly linked lists. A zeroed list is empty and a zeroed link is on no list. */
#pragma once

#include "platform/base/macros.h"

struct list_link {
    struct list_link *next;
    struct list_link *previous;
    struct list *list;
};

/* Must not be copied or moved while it has members. */
struct list {
    struct list_link *first;
    struct list_link *last;
    size_t length;
};

static inline bool list_is_empty(const struct list *list)
{
    return !list->first;
}

static inline bool list_is_linked(const struct list_link *link)
{
    return link->list;
}

/* A NULL `position` means the end. */
static inline void list_insert_before(struct list *list, struct list_link *position,
                                      struct list_link *link)
{
    CHECK(!link->list);
    *link = (struct list_link){position, position ? position->previous : list->last, list};
    *(link->previous ? &link->previous->next : &list->first) = link;
    *(position ? &position->previous : &list->last) = link;
    list->length++;
}

static inline void list_append(struct list *list, struct list_link *link)
{
    list_insert_before(list, NULL, link);
}

static inline void list_prepend(struct list *list, struct list_link *link)
{
    list_insert_before(list, list->first, link);
}

/* Does nothing to a link that is on no list. */
static inline void list_remove(struct list_link *link)
{
    struct list *list = link->list;
    if (!list)
        return;
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->length--;
    *link = (struct list_link){0};
}

static inline struct list_link *list_pop(struct list *list)
{
    struct list_link *link = list->first;
    if (link)
        list_remove(link);
    return link;
}

static inline void *link_owner(const void *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* The object around a list, tree or table link; NULL for NULL. */
#define LINK_OWNER(link, type, member) ((type *)link_owner(link, offsetof(type, member)))

#define LIST_FRONT(list, type, member) LINK_OWNER((list)->first, type, member)
#define LIST_POP(list, type, member) LINK_OWNER(list_pop(list), type, member)

/* Declares `item`. The body may remove or free it, but no other member, and may not block. */
#define LIST_FOR_EACH(type, item, list, member)                                     \
    for (type *item = LIST_FRONT(list, type, member), *item##_next = NULL;          \
         item && (item##_next = LINK_OWNER(item->member.next, type, member), true); \
         item = item##_next)
