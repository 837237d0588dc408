/* The Sentry's end of a Gofer's channels: fid numbers, and requests sent together. */
#pragma once

#include "abi/wire/ninep.h"
#include "platform/host/io.h"
#include "platform/sched/timer.h"
#include "platform/sched/watch.h"
#include "sentry/core/wait.h"
#include "sentry/fs/gofer/gofer.h"

struct channel {
    int fd;
    bool busy;
    uint8_t *buffer; /* holds the requests, then the replies */
};

struct connection {
    struct refcount references;
    struct channel channels[NINEP_CHANNELS];
    size_t channel_count;
    struct wait_queue channel_freed;

    struct list spent; /* fids and watches that the next request gives back */
    struct list spare; /* fids whose numbers are free */
    uint32_t last_number;
    struct timer flush_timer; /* in case no request comes */

    struct watch hang_up;
    bool broken;
    void (*lost)(void *argument);
    void *lost_argument;
};

/* Takes the channels, even on failure. Sends nothing. */
int connection_create(const struct gofer_options *options, struct connection **connection);
void connection_put(struct connection *connection);

/* Ends a host watch, some time soon. */
void connection_unwatch(struct connection *connection, uint32_t watch);

struct fid {
    struct refcount references;
    struct connection *connection; /* which must outlive it */
    uint32_t number;
    bool bound; /* set it once the Gofer has given the number a file */
    bool is_watch;
    struct list_link link;
};

/* NULL without memory. */
struct fid *fid_create(struct connection *connection);
struct fid *fid_hold(struct fid *fid);

/* Never blocks: the clunk goes with a later request. */
void fid_release(struct fid *fid);
DEFINE_OWNED(fid, fid_release);

/*
 * One round trip: begin, add requests, send, then take each reply in turn. It has a channel to
 * itself until it ends, so nothing else that blocks may come between.
 */
struct exchange {
    struct writer requests;
    struct reader reply; /* the body of the reply last taken */

    /* The rest is private. */
    struct connection *connection;
    struct channel *channel;
    size_t open_request; /* where the last one starts */
    bool may_take_long;
    struct list returned;
    struct reader replies;
    int donations[NINEP_DONATIONS];
    size_t donation_count, donations_taken;
};

/* May block. */
void exchange_begin(struct exchange *exchange, struct connection *connection);

/* Accepts one that is zeroed or has ended. */
void exchange_end(struct exchange *exchange);
#define SCOPED_EXCHANGE(name) __attribute__((cleanup(exchange_end))) struct exchange name = {0}

/* Starts a request, whose body goes to `requests`. Only the last may get a long reply or an FD. */
void exchange_add(struct exchange *exchange, enum ninep_type type);

/*
 * May block. If the channel's receive timeout passes, and the request is not a sync, this and every
 * later call gives -EIO.
 */
int exchange_send(struct exchange *exchange);

/* Gives the error of an error reply. */
int exchange_take_reply(struct exchange *exchange, enum ninep_type type);

/* Gives -EIO, and gives the Gofer up, if the reply was shorter than what was read from it. */
int exchange_check_reply(struct exchange *exchange);

/* The next donated descriptor. NULL if none came, or there was no room for it. */
struct host_file *exchange_take_donation(struct exchange *exchange);
