/*
 * The control protocol, between the runsc-c command and the Sentry, over Unix stream sockets.
 *
 * The Sentry starts with one connection, the link to the container's stand-in, which accepts later
 * ones and passes them in. A connection that has made a process owns it: the process is killed when
 * the connection ends. Everything that the Sentry sends is hostile input.
 *
 * A connection speaks of the container of the one that passed it in. After CONTROL_JOIN it is the
 * link of a new container, which CONTROL_CREATE then makes and which ends with its first process.
 *
 * A message is a header and a body, with any descriptors attached to its first byte. Integers are
 * little-endian. A string is a u32 size and that many bytes, of which only the last is zero. A list
 * is a u32 count and its items. A newer command must manage an older sandbox, so a type never
 * changes its meaning or layout: a new one is added, which an older Sentry answers with ENOSYS.
 *
 *   process   = list of string (arguments), list of string (environment), string (directory),
 *               u32 user, u32 group, list of u32 (groups), u32 umask, u32 oom_score_adj,
 *               u32 CONTROL_PROCESS_ flags,
 *               u64 effective, permitted, inheritable, bounding and ambient capabilities,
 *               list of {u32 resource, u64 soft, u64 hard}
 *   mount     = u32 control_filesystem, string (destination), u32 MS_ flags, string (options)
 *   device    = string (path), u32 mode, major, minor, user and group
 *   limits    = u64 bytes of memory, tasks, processor quota, its period, its weight, processors,
 *               bytes of memory and swap, and bytes reserved; zero leaves one as it is, and all
 * ones lifts it. More may be added at the end, which an older Sentry skips. container = u32
 * CONTROL_CONTAINER_ flags, string (host name), string (domain name), limits, list of u64 (the
 * instructions of every process's seccomp filter), list of mount, list of device, list of string
 * (masked paths), list of string (read-only paths), list of {string name, string value} (sysctls)
 */
#pragma once

#include <stdint.h>

enum {
    CONTROL_VERSION = 1,
    CONTROL_BODY_MAX = 16 * 1024 * 1024,
    CONTROL_REPLY_MAX = 1024 * 1024, /* of a body that the Sentry sends */
    CONTROL_DESCRIPTORS_MAX = 128,
    CONTROL_PARTS_MAX = 65536, /* of an image */
};

struct control_header {
    uint32_t body_size;
    uint16_t version;
    uint16_t type;
};
_Static_assert(sizeof(struct control_header) == 8, "control_header");

enum control_type {
    /*
     * Requests, each answered by one CONTROL_REPLY. A process's descriptors become its own from 0
     * on; if it has a terminal, the first is a raw host terminal and stands for 0, 1 and 2.
     */
    CONTROL_CREATE = 1,    /* container, process; the Gofer's channels, then the process's */
    CONTROL_START = 2,     /* lets the first process run */
    CONTROL_EXEC = 3,      /* process; its descriptors */
    CONTROL_KILL = 4,      /* u32 signal, u32 whether for every process or only the first */
    CONTROL_PROCESSES = 5, /* gives a list of {u32 pid, u32 parent, u32 user, u8 state, string} */
    CONTROL_JOIN = 16,     /* u32 CONTROL_SHARE_ flags; a link to its network Gofer, if it has one.
                              Gives the connection a new container, and u32 (the zygote of its stubs) */
    CONTROL_PAUSE = 17,    /* u32 whether the container's tasks are to stop, or to go on */
    CONTROL_CENSUS = 32,   /* gives u64 tasks, u64 their limit, list of u32 (each process's stub) */
    /* string (a file's content), list of string (paths to show it at; only the first is made) */
    CONTROL_COVER = 40,
    /* u32 CONTROL_CHANGES_ flags, string (where an overlay is); a file for abi/wire/changes.h */
    CONTROL_CHANGES = 48,
    /*
     * u32 (the level of x86-64 that the image is to need, or zero for all that the host has). Any
     * number of CONTROL_DATA come before the reply. Tasks stop until the connection ends.
     */
    CONTROL_CHECKPOINT = 56,
    CONTROL_PARTS = 57,   /* {u32 part, u64 size} for each descriptor, a file of an image */
    CONTROL_RESTORE = 58, /* loads the connection's parts, for a CONTROL_PROCESS_RESTORED */

    /* Notices, which get no answer. */
    CONTROL_ATTACH = 64, /* a new connection's descriptor */
    CONTROL_SIGNAL = 65, /* u32 signal, for the connection's process */
    CONTROL_RESIZE = 66, /* that process's host terminal has a new size */
    CONTROL_LIMITS = 67, /* limits, for the container */

    /* From the Sentry. */
    CONTROL_REPLY = 128,  /* u32 errno; then the result if it is zero, else a string */
    CONTROL_EXITED = 129, /* u32 status of the connection's process, as wait gives it */
    CONTROL_DATA = 130,   /* u32 part of an image, u64 offset in it, and the bytes there */
};

enum {
    CONTROL_PROCESS_TERMINAL = 1,
    CONTROL_PROCESS_NO_NEW_PRIVILEGES = 2,
    CONTROL_PROCESS_PROGRAM_FIRST = 4, /* the first of the arguments only names the program */
    CONTROL_PROCESS_RESTORED = 8,      /* the first process is to come from an image */
    /* No shield as process 1; its group gets a terminal's signals; CONTROL_EXITED tells of stops.
     */
    CONTROL_PROCESS_JOB = 256,
};

enum {
    CONTROL_CONTAINER_READ_ONLY = 1,
    CONTROL_CONTAINER_TRACE_CALLS = 2,
    CONTROL_CONTAINER_PATCH_CALLS = 4,
};

/* What a new container has in common with the one whose connection it joins by. */
enum {
    CONTROL_SHARE_PROCESSES = 1,
    CONTROL_SHARE_IPC = 2,
    CONTROL_SHARE_NAMES = 4,
    CONTROL_SHARE_NETWORK = 8,
    CONTROL_CONTAINER_OVERLAY = 256, /* above the root */
};

enum { CONTROL_CHANGES_CONTENTS = 1, CONTROL_CHANGES_AT_EXIT = 2 };

enum control_filesystem {
    CONTROL_BIND = 0, /* mount n is the Gofer's export n + 1 */
    CONTROL_TMPFS = 1,
    CONTROL_PROC = 2,
    CONTROL_SYSFS = 3,
    CONTROL_DEVPTS = 4,
    CONTROL_MQUEUE = 5,
    CONTROL_CGROUP = 6,
    CONTROL_TMPFS_COPY = 7, /* a tmpfs that starts as a copy of its export */
    CONTROL_OVERLAY = 16,   /* above its export */
};
