/*
 * DNS over TCP. The guard takes the queries out of the stream, so that they and their answers go
 * the same way as datagrams, and an answer never overtakes the addresses that it allows.
 */
#pragma once

#include "gofer/net/loop.h"
#include "gofer/net/policy/flow.h"
#include "platform/base/tree.h"

struct query_streams {
    struct loop *loop;
    /* Gives whether an answer will come. */
    bool (*ask)(struct query_streams *streams, const struct flow *flow, uint64_t token,
                struct bytes query);
    struct tree open;
    uint64_t last_token;
};

/* Takes the socket. */
void query_streams_add(struct query_streams *streams, const struct flow *flow, int fd);

/* An empty reply ends the stream. */
void query_streams_answer(struct query_streams *streams, uint64_t token, struct bytes reply);
