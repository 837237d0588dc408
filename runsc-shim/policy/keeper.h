/*
 * The keeper: a fork of the stand-in that stays outside every jail, for a sandbox with a policy or
 * an audit log. It starts the proxy, reads secrets for it, writes the log and takes new policies.
 * In any other sandbox it starts at the first `policy set`.
 * It hears from the guard, the proxy and the command, and never from the Sentry.
 */
#pragma once

#include "gofer/net/guard.h"
#include "runsc-shim/container.h"
#include "runsc-shim/policy/audit_log.h"
#include "runsc-shim/policy/authority.h"
#include "runsc-shim/settings.h"

/* Requests on the container's policy socket, framed as in abi/wire/control.h. */
enum {
    KEEPER_STARTING =
        32,          /* the resolvers that the container has as it starts; gives a count as below */
    KEEPER_SET = 33, /* an encoded layer; gives a u32 count of bytes that confirm it later */
    KEEPER_CHECK_FILE = 34, /* a policy file's absolute path; fails if the guest could write it */
    KEEPER_TRUST = 35,      /* gives a u32 zero, and the certificates for a guest to trust */
    KEEPER_GET = 36,        /* gives a u32 zero, a struct run_limits and the encoded policy */
    KEEPER_KEY = 37,        /* a file, to which the proxy writes its names; gives a count as for
                               KEEPER_SET, and a struct authority_grant */
};

struct keeper {
    bool is_needed;           /* from the start */
    struct config config;     /* the container's, with what the policy adds */
    struct run_limits limits; /* the lowest that anything gives; set even if it is not needed */
    struct guard_config guard;
    pid_t pid;
    struct text encoded;
    struct text narrowing;
    struct resolver_list resolvers;
    const char *hosts_resolvers;  /* which take their place; or NULL */
    char ca_bundle[PATH_MAX];     /* empty for the host's own */
    struct text authority;        /* its certificate, once the proxy has started */
    struct authority_grant grant; /* only in its own process */
    struct text saved_names;      /* from a checkpoint, until the container starts */
    struct policy *policy;
    struct audit_log log;
    pid_t proxy;
    /* Each of the rest may be -1. */
    int executable; /* the proxy's */
    int roots;
    int saved_key;
    int trusted;  /* the guest's file of certificates */
    int listener; /* the stand-in's, until the keeper starts */
    int guard_orders;
    int proxy_orders;
    int questions;
    int records[2];
    int proxy_link; /* the proxy's end of its link to the guard */
    int guard_link; /* the other end, for a proxy that the guard has yet to hear of */
};

/* Loads the policy. From then on the sandbox is made from `keeper->config`. */
int keeper_prepare(struct keeper *keeper, const struct settings *settings,
                   const struct config *config, const struct container *container);

/* The part of that which encodes every layer. The last of them is also left in `narrowing`. */
int keeper_load_policy(const struct settings *settings, const struct config *config,
                       struct text *encoded, struct text *narrowing, struct run_limits *limits);

/* Call it in the container's network namespace. It fills in `keeper->guard`. */
int keeper_start(struct keeper *keeper);

/*
 * For one that was not needed at the start, when a command calls at its listener. `host_mounts` is
 * the mount namespace for it to run in. If there is still no `pid`, the second tells the command
 * why.
 */
int keeper_fork(struct keeper *keeper, int host_mounts);
void keeper_turn_away(const struct keeper *keeper);

/* Once the network Gofer is gone, waits for the log to be complete. */
void keeper_end(struct keeper *keeper);

/* For the command. The first chooses the container's resolvers, so save its state after. */
int keeper_tell_starting(struct container *container);
int keeper_set_policy(const struct container *container, const char *path, struct bytes layer);

/* If the guest trusts an authority or has looked names up, calls authority_keep. */
int keeper_keep_record(const struct container *container, struct image_index *index);

/* A container without a keeper has no layer, and of its limits only the quota is known. */
int keeper_get_policy(const struct container *container, struct text *encoded,
                      struct run_limits *limits);
