/* The filesystems that the Sentry itself supplies to a container. */
#pragma once

#include "sentry/boot/sandbox.h"

/* `options` are as mount(2) takes them, between commas. */
int filesystem_create_kind(struct container *container, struct request *request,
                           enum control_filesystem kind, const char *options,
                           struct filesystem **filesystem);
