/* Seccomp filters that were compiled at build time from a table (platform/host/allowlist.h). */
#pragma once

#include <linux/filter.h>

struct filter {
    const char *name;
    const struct sock_filter *instructions;
    unsigned short length;
};

/* Confines every thread of the process, for good. Gives a negative errno on failure. */
int filter_install(const struct filter *filter);
