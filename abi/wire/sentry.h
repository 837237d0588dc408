/* The Sentry's entry point: all that the command knows of it besides the control protocol. */
#pragma once

#include <stdbool.h>

struct text;

struct sentry_options {
    int link;       /* the first control connection */
    int log_fd;     /* the debug log, or -1 */
    int error_fd;   /* becomes its standard error, for its last words */
    int network;    /* the link to the network Gofer, or -1 for no network */
    int stubs_link; /* a socket that gets a procfs of the jail, if the host allows, and is closed */
    bool uses_ptrace; /* as its platform, in place of systrap */
};

/*
 * Starts the Sentry in its jail, as a child that dies with the caller, and gives its pid. A failure
 * gives a negative errno and is explained in `error`; a later one is the reply to the first
 * request.
 */
int sentry_spawn(const struct sentry_options *options, struct text *error);
