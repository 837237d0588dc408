/* The options that come before the subcommand. */
#pragma once

#include "runsc-shim/json.h"
#include "runsc-shim/policy/limits.h"

struct settings {
    const char *root;   /* where state is kept */
    int log_fd;         /* the debug log, or -1 */
    const char *policy; /* these three are paths, or NULL */
    const char *audit_log;
    const char *ca_bundle;
    const char *resolvers;               /* or NULL */
    const struct json_file *host_config; /* empty if the host has none */
    int authority_key;                   /* from authority_open; or zero */
    struct json own_policy;              /* one that a subcommand made, which must allow as well */
    struct run_limits limits;            /* which a policy can only lower */
    const char *rootless;                /* "true", "false" or "auto" */
    bool trace_calls;
    bool patch_calls;
    bool uses_ptrace;
    bool systemd_cgroup;
    bool no_network;
    bool overlay;
};
