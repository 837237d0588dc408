/* The inside of an epoll instance. Nothing here blocks. */
#pragma once

#include "platform/base/tree.h"
#include "sentry/fs/event/epoll.h"

/* Between nested instances: to those that one watches, and to those that watch it. */
enum direction { INWARD, OUTWARD, DIRECTIONS };

struct epoll {
    struct tree interests; /* by descriptor */
    struct list ready;     /* those that may be; each is tested before it is reported */
    struct wait_queue changed;
    struct list wait_line;
    bool announced; /* `changed` was woken and nobody has looked since, so it need not be again */
    struct list nesting[DIRECTIONS]; /* of interests */
    uint64_t measured_in;            /* the search that `depth` is from */
    int depth;
};

struct interest {
    struct epoll *epoll;
    struct file *file; /* not referenced */
    uint32_t events;
    bool spent; /* a one-shot that has fired */
    uint64_t data;
    struct tree_link link;
    struct list_link ready_link;
    struct list_link inward_link, outward_link;
    struct waiter on_event, on_release;
};

struct interest *interest_find(struct epoll *epoll, uint64_t fd, const struct file *file);

/* Adds one that wants nothing yet. It is refused if it would nest too deeply or be too many. */
int interest_create(struct epoll *epoll, int fd, struct file *target, struct interest **created);

/* Sets what it wants and listens for that, without testing what is true already. */
void interest_listen(struct interest *interest, struct linux_epoll_event event);

uint32_t interest_pending_events(const struct interest *interest);
void interest_make_ready(struct interest *interest);
