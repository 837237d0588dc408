/* A file that the command adds to a running container. */
#pragma once

#include "sentry/boot/sandbox.h"

/* Serves CONTROL_COVER. May block, and wants root as its caller. */
int cover_paths(struct container *container, struct request *request);
