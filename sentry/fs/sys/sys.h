/* sysfs, which describes the sandbox's processors, and the cgroup filesystem. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"

/* `interfaces` has the `find_children` of /sys/class/net, or NULL. */
int sysfs_create(struct kernel *kernel, const struct synthetic_entry *interfaces,
                 struct filesystem **filesystem);

int cgroupfs_create(struct kernel *kernel, struct filesystem **filesystem);
