/* What /proc and /sys show of the network. Its sysctls are in sentry/net/settings.h. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"

/* /proc/net */
extern const struct synthetic_entry network_table_entries[];

/* In interface_files.c: /sys/class/net, and the files of /proc/net that describe interfaces. */
extern const struct synthetic_entry network_interface_folder;
synthetic_show show_devices, show_addresses_six, show_routes_four, show_routes_six;
