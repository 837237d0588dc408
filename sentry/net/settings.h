/* The network's sysctls. */
#pragma once

#include "sentry/fs/synthetic/synthetic.h"
#include "sentry/net/network.h"

extern const struct network_settings default_network_settings;

/* /proc/sys/net */
extern const struct synthetic_entry network_setting_entries[];
