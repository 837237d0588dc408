/*
 * The network Gofer: a jailed process in the container's network namespace, which makes every host
 * socket that a sandbox uses. It treats its client as hostile.
 */
#pragma once

#include "platform/base/macros.h"

struct guard_config;

/* A bind mount that can hold Unix sockets: a folder, or a socket itself. */
struct socket_mount {
    uint32_t export;         /* as the file Gofer numbers them */
    const char *destination; /* in the container */
    const char *source;
    uint64_t device, inode; /* the source's at the container's start; another is not used */
    const char *const
        *covers; /* the destinations of all later mounts; ends with NULL, or is NULL */
    bool is_folder;
    bool recursive;
    bool read_only;
};

struct network_gofer_config {
    int link;      /* to the Sentry; see abi/wire/network.h */
    int status_fd; /* the write end of a pipe */
    int log_fd;    /* the debug log's descriptor, to be kept open; or -1 */

    uint32_t user, group; /* whose the sockets are, as under runc */
    bool low_ports;       /* keep CAP_NET_BIND_SERVICE */

    const struct socket_mount *mounts;
    size_t mount_count;
    const char *const *masked_paths;    /* ends with NULL; may be NULL */
    const char *const *read_only_paths; /* likewise */
    uint64_t
        write_quota; /* the file Gofer's, or zero; no more socket files are made than it buys */

    const struct guard_config *guard;
};

/*
 * Becomes the Gofer, which dies with its parent. Call it in a new process of one thread, which is
 * in the container's network namespace and has every capability. It builds the rest of its jail
 * itself, and closes every descriptor that `config` does not name.
 *
 * If set-up fails, it writes one line that names the cause to `status_fd` and exits with status 1.
 * Otherwise it writes one zero byte, closes `status_fd`, and serves until the link ends.
 */
_Noreturn void network_gofer_main(const struct network_gofer_config *config);
