/*
 * Messages among the three that enforce a policy: the keeper in the stand-in, the guard in the
 * network Gofer, and the proxy. Each is one packet on a SOCK_SEQPACKET pair. The Sentry sees none.
 */
#pragma once

#include "gofer/net/policy/flow.h"
#include "gofer/net/policy/policy.h"
#include "gofer/net/policy/resolved.h"

/* The proxy's executable can be replaced under a running sandbox, so it checks this. */
#define ENVELOPE_VERSION "1"

/* The descriptors that the proxy starts with. */
enum {
    PROXY_FD_GUARD = 3,
    PROXY_FD_ORDERS,
    PROXY_FD_KEEPER,
    PROXY_FD_AUDIT, /* closed without a log */
    PROXY_FD_ROOTS, /* the certificates that servers are verified by; closed if the host has none */
    PROXY_FD_SECRET, /* a file that holds its authority's private key; closed for any new one */
    PROXY_FD_END,
};

enum { AUTHORITY_SECRET_BYTES = 32 };

enum envelope_kind {
    /*
     * Keeper to guard and proxy. The token is the size of an encoded policy. Descriptors: a memory
     * file that holds it; a socket on which to send a byte once it is in force; and for the guard,
     * a link to a proxy that has just been started.
     */
    ENVELOPE_POLICY,

    /* Guard to proxy. */
    ENVELOPE_CARRY, /* a flow, with the guest's socket and the upstream one */
    ENVELOPE_QUERY, /* a flow, a token and a DNS message */

    /* Proxy to guard. */
    ENVELOPE_RESOLVED, /* a name; the flow's peer is its address, the token its time to live */
    ENVELOPE_ANSWER,   /* the query's flow and token, and a DNS message, or none */

    /* Proxy to keeper, which answers the last two in kind. */
    ENVELOPE_READY,     /* the body is its authority's certificate, if it has one */
    ENVELOPE_FAILED,    /* the body says why it cannot start */
    ENVELOPE_RESOLVERS, /* gives their addresses, with commas between */
    ENVELOPE_SECRET,    /* a credential's file; gives the secret, or nothing */

    /*
     * Keeper to proxy, with a file and a socket as for a policy. The proxy writes resolved_encode's
     * bytes to the first. The second, which the guard gets too, brings them back after a restore.
     */
    ENVELOPE_SAVE_NAMES,
    ENVELOPE_NAMES,
};

enum { ENVELOPE_BODY_MAX = 16384, ENVELOPE_DESCRIPTORS_MAX = 3 };

struct envelope_head {
    uint32_t kind;
    uint64_t token;
    struct flow flow;
};

struct envelope {
    struct envelope_head head;
    size_t length;
    char body[ENVELOPE_BODY_MAX + 1];          /* terminated */
    int descriptors[ENVELOPE_DESCRIPTORS_MAX]; /* -1 where there is none, or it was taken */
};

/* These give a negative errno. `flags` is zero or MSG_DONTWAIT. Descriptors end at a negative one.
 */
int envelope_send(int link, const struct envelope_head *head, struct bytes body,
                  const int *descriptors, int flags);

/* Gives -ECONNRESET once the other end has closed. Clear the envelope whatever the result. */
int envelope_receive(int link, struct envelope *envelope, int flags);
void envelope_clear(struct envelope *envelope);

#define SCOPED_ENVELOPE(name) \
    __attribute__((cleanup(envelope_clear))) struct envelope name = {.descriptors = {-1, -1, -1}}

static inline struct bytes envelope_body(const struct envelope *envelope)
{
    return bytes_make(envelope->body, envelope->length);
}

int envelope_take(struct envelope *envelope, size_t index);

/* For the keeper's orders. The first gives NULL on failure, and the second confirms by itself. */
struct policy *envelope_read_policy(const struct envelope *envelope);
void envelope_take_names(const struct envelope *envelope, struct resolved *resolved);
void envelope_confirm(const struct envelope *envelope);
