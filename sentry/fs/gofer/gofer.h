/* Filesystems that a file Gofer serves: a container's root and its bind mounts. */
#pragma once

#include "sentry/kernel/residence.h"

struct filesystem;
struct gofer;
struct host_file;
struct vfs;

struct gofer_options {
    const int *channels; /* taken, even on failure; at most NINEP_CHANNELS */
    size_t channel_count;
    uint64_t descriptor_limit; /* the Sentry's RLIMIT_NOFILE, of which caches take a small part */

    /* Called once if the Gofer dies or breaks the protocol; calls then give EIO. May not block. */
    void (*lost)(void *argument);
    void *argument;
};

/* Call it in a fiber that has a caller. May block. */
int gofer_connect(const struct gofer_options *options, struct gofer **gofer);

/* Each filesystem holds a reference. The last one closes the channels, which ends the Gofer. */
void gofer_put(struct gofer *gofer);
DEFINE_OWNED(gofer, gofer_put);

/*
 * Export 0 is the root, and export n + 1 is the Gofer's mount n, which must have a source. The root
 * of the filesystem is a file if that source is one. May block.
 */
int gofer_filesystem_create(struct gofer *gofer, struct vfs *vfs, uint32_t export_number,
                            struct filesystem **filesystem);

/* Zero for the root, and for a filesystem that is not this Gofer's. */
uint32_t gofer_export_number(const struct gofer *gofer, struct filesystem *filesystem);

/* Charges the quota for a name that something else will make in an export. May block. */
int gofer_pay_for_name(struct filesystem *filesystem);

extern const struct residence_source gofer_residence_source;

/* Two descriptors of a new, empty memfd that can be sealed. The second cannot write. May block. */
int gofer_memory_file(struct gofer *gofer, struct host_file **writable,
                      struct host_file **readable);
