/* What /proc and /sys show of the network. Its sysctls are in sentry/net/settings.h. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"

/* /proc/net */
extern const struct synthetic_entry network_table_entries[];

/* /sys/class/net */
extern const struct synthetic_entry network_interface_entries[];
