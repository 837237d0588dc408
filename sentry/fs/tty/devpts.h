/* The devpts filesystem, which makes pseudoterminals, and the devices /dev/tty and /dev/ptmx. */
#pragma once

#include "sentry/vfs/file_image.h"
#include "sentry/vfs/vfs.h"

enum { DEVPTS_TERMINALS_MAX = 4096 };

/* Its mount options. */
struct devpts_options {
    uint32_t mode;      /* of a slave; Linux's default is 0600 */
    uint32_t ptmx_mode; /* Linux's default is 0 */
    bool has_group;     /* otherwise a slave has its creator's */
    uint32_t group;
};

int devpts_create(struct vfs *vfs, const struct devpts_options *options,
                  struct filesystem **filesystem);

/* For vfs_add_driver. */
struct device_driver terminal_driver(void);

extern const struct file_kind pty_master_kind, pty_slave_kind;

/* Visits every pseudoterminal, so that their names resolve, and the sessions that they control. */
int terminals_visit(struct image *image);
