/*
 * The proxy: a jailed process with one thread that answers DNS and carries every connection that is
 * allowed by name. It is its own executable, so that other sandboxes never load its libraries.
 */
#pragma once

#include "gofer/net/policy/audit.h"
#include "gofer/net/policy/envelope.h"
#include "gofer/net/policy/resolved.h"

struct proxy {
    struct loop loop;
    struct policy *policy;
    struct resolved resolved;
    struct audit audit;
    struct source guard;
    struct source orders;
    struct list connections;
    struct list orphans; /* those of them whose guest has gone, the earliest first */
};

/* Waits for the keeper's answer to ENVELOPE_RESOLVERS or ENVELOPE_SECRET. */
void proxy_ask_keeper(enum envelope_kind kind, const char *question, struct envelope *answer);

/* Answers an ENVELOPE_QUERY, now or later. */
void resolver_take(struct proxy *proxy, const struct envelope *query);

/* Retries what is overdue. Gives the milliseconds until it must be called again, or -1. */
int resolver_tick(void);

/* Takes both sockets. */
void connection_open(struct proxy *proxy, const struct flow *flow, int guest, int upstream);

/* How long a connection that the guest has closed may take to pass on what is left. */
enum { ORPHAN_MILLISECONDS = 60000 };

/* Resets the orphans that are overdue by `now`, which is loop_now's. Gives what resolver_tick does.
 */
int connections_tick(struct proxy *proxy, int64_t now);

/* Closes those that the policy no longer allows. */
void connections_review(struct proxy *proxy);
void connections_close_all(struct proxy *proxy);
