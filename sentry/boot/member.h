/*
 * The containers that join a sandbox after its first. One that ends gives back all but its own
 * structure, which files that it passed to others may still point into.
 */
#pragma once

#include "sentry/boot/sandbox.h"

/*
 * Serves CONTROL_JOIN: makes an empty container beside `peer`. Whoever gets one must end it, even
 * after a failure. May block.
 */
int member_create(struct container *peer, struct request *request, struct container **member);

/* Kills its processes, and waits until they have gone. May block. */
void member_drain(struct container *member);

/* After member_drain. It lets go of the container's Gofers, which then end. May block. */
void member_release(struct container *member);
