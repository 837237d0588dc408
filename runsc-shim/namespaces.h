/* The stand-in's namespaces. Callers find the container's through its pid. */
#pragma once

#include "runsc-shim/config/config.h"

/* Enters the user namespace, and the host's namespaces that the config names by path. */
int namespaces_join(const struct config *config);

/* After that, gives a config with no host name that of the namespace that it has joined. */
void namespaces_inherit_host_name(struct config *config);

/* Makes the new ones. */
int namespaces_make(const struct config *config);
