/* A container's overlays: putting one above a Gofer's export, and reporting what it has changed. */
#pragma once

#include "sentry/boot/sandbox.h"

/* Replaces the filesystem with an overlay above it, which may take half of the container's memory.
 */
int overlay_cover(const struct container *container, struct filesystem **filesystem);

/* Answers CONTROL_CHANGES. May block. */
int overlays_report(struct container *container, struct request *request);

/* Writes the report that was asked for at exit, if any, once no guest runs. May block. */
void overlays_finish(struct container *container);
