/* The event loop of a process with one thread. Events are epoll's, and level-triggered. */
#pragma once

#include <sys/epoll.h>

#include "platform/base/macros.h"

struct loop {
    int fd;
};

/* Zeroed is not watching. Embed it, and find its owner with CONTAINER_OF. */
struct source {
    void (*ready)(struct source *source, uint32_t events);
    int fd;
    uint32_t events;
    bool watched;
};

int loop_init(struct loop *loop);

/* Starts watching `source->fd`, or changes the events. Errors and hang-ups are always reported. */
int loop_watch(struct loop *loop, struct source *source, uint32_t events);

/* Call it before closing the descriptor. Does nothing to a source that is not watched. */
void loop_forget(struct loop *loop, struct source *source);

/* Monotonic, in milliseconds. */
int64_t loop_now(void);

/* Handles one event, so a handler may free any source. A negative time-out is none. */
int loop_turn(struct loop *loop, int timeout_milliseconds);
