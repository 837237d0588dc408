/*
 * The file Gofer: a jailed 9P server for one container's root and bind mounts. It treats its
 * client as hostile.
 */
#pragma once

#include "platform/base/macros.h"

/* Extended attributes whose names start so are the runtime's, and are not served. */
#define RESERVED_ATTRIBUTES "user.runsc-c."

/* One entry of the container's mounts. */
struct gofer_mount {
    const char *destination; /* in the container; made if it is missing */
    const char *source;      /* a host file or folder; NULL if the Sentry supplies the filesystem */
    int tree;                /* a detached mount to use for the source, or zero */
    bool recursive;          /* with the host's mounts below the source */
    bool read_only;
    bool no_execute;
    bool no_access_times;
    bool conceals; /* what a filesystem of the Sentry's covers is out of the Gofer's reach too */
    bool exports_point; /* without a source: what the mount covers is its export, read-only */
};

struct file_gofer_config {
    const char *rootfs;
    bool read_only;
    bool under_overlay; /* then the mounts below the root are read-only through it as well */
    const char *const *shown_paths; /* if not NULL, all that shows of the rootfs; ends with NULL */
    const struct gofer_mount *mounts; /* all of them, in order; mount n is export n + 1 */
    size_t mount_count;
    const char *working_directory;      /* made if it is missing; may be NULL */
    const char *const *masked_paths;    /* ends with NULL; may be NULL */
    const char *const *read_only_paths; /* likewise */
    const char *const *pinned_paths;    /* likewise; folders that cannot be renamed or removed */

    /* What the container could do under runc bounds the setuid files and devices made for it. */
    uint32_t user, group;
    uint64_t capabilities; /* its bounding and permitted sets together */
    uint64_t write_quota;  /* in bytes; zero for none */

    const int *channels; /* blocking sockets: NINEP_CHANNELS of SOCK_SEQPACKET for the Sentry */
    size_t channel_count;
    int status_fd;  /* the write end of a pipe */
    int log_fd;     /* the debug log's descriptor, to be kept open; or -1 */
    int stubs_link; /* a socket to the stub reader (stub_reader.h); or -1 */
};

/*
 * Becomes the Gofer. Call it in a new process of one thread, which is in the container's user
 * namespace and has every capability there. It builds the rest of its jail itself, and closes every
 * descriptor that `config` does not name, standard streams included.
 *
 * If set-up fails, it writes one line that names the cause to `status_fd` and exits with status 1.
 * Otherwise it writes one zero byte, closes `status_fd`, and serves until every channel has ended.
 */
_Noreturn void file_gofer_main(const struct file_gofer_config *config);
