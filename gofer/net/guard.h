/*
 * What the network Gofer asks before traffic leaves or enters. The guard holds the policy and the
 * names resolved under it, and runs in the Gofer's loop. Nothing here blocks.
 */
#pragma once

#include "gofer/net/loop.h"
#include "gofer/net/policy/flow.h"

enum passage {
    PASSAGE_DENIED,
    PASSAGE_DIRECT,   /* the Sentry gets the host's socket, or the datagram is sent */
    PASSAGE_PROXIED,  /* TCP: the Gofer connects, then calls guard_carry */
    PASSAGE_RESOLVER, /* DNS: nothing is sent to the peer; guard_carry or guard_query follows */
};

/* What the command prepares for the guard. NULL stands for no policy and no audit log. */
struct guard_config {
    struct bytes policy; /* encoded */
    int orders;          /* from the keeper */
    int audit;           /* these two may be -1 */
    int proxy;
};

struct guard;

/* How the guard calls back; never from within one of its functions below. */
struct guard_owner {
    struct loop *loop;
    /* The reply to guard_query. The guest sees it come from `server`. */
    void (*answer)(struct guard_owner *owner, uint64_t token, struct endpoint server,
                   struct bytes reply);
    /* The policy has changed: the Gofer ends each flow that guard_still_allows refuses. */
    void (*review)(struct guard_owner *owner);
};

enum { GUARD_DESCRIPTORS_MAX = 8 };

/* Those that the Gofer must keep open as it builds its jail. Gives their count. */
size_t guard_descriptors(const struct guard_config *config, int kept[GUARD_DESCRIPTORS_MAX]);

/* Runs in the jail, before the filter is installed. */
int guard_create(const struct guard_config *config, struct guard_owner *owner,
                 struct guard **created);

/* Decides, and logs the decision. Asked once for each flow, and again after a denial. */
enum passage guard_admit(struct guard *guard, const struct flow *flow);

/* For a flow that was admitted as `passage`. */
bool guard_still_allows(struct guard *guard, const struct flow *flow, enum passage passage);

/* A direct flow is over. */
void guard_note_end(struct guard *guard, const struct flow *flow, uint64_t sent, uint64_t received);

/*
 * Takes over both non-blocking sockets: `guest` is a Unix stream whose other end the Sentry has,
 * and `upstream` is connected to the flow's peer, or -1 for the resolver.
 */
void guard_carry(struct guard *guard, const struct flow *flow, int guest, int upstream);

/* A datagram for the resolver. */
void guard_query(struct guard *guard, const struct flow *flow, uint64_t token, struct bytes query);

/* Whether the Sentry may connect to the host's Unix socket at this path of the container. */
bool guard_admit_host_socket(struct guard *guard, const struct flow *flow, const char *path);
