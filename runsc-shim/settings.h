/* The options that come before the subcommand. */
#pragma once

#include "platform/base/macros.h"

struct settings {
    const char *root; /* where state is kept */
    int log_fd;       /* the debug log, or -1 */
    bool trace_calls;
    bool patch_calls;
    bool systemd_cgroup;
    bool no_network;
};
