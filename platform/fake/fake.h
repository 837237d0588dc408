/* A platform all in memory, whose guest code is a C function. It runs the kernel in tests. */
#pragma once

#include "platform/platform.h"

/* Stands in for guest code: sets `context->registers` and `stop` as the next stop would. */
typedef void fake_guest(struct context *context, struct stop *stop, void *argument);

/* For a guest that parks: an interrupt wakes it, and it should then return with `stop` as it is. */
bool fake_is_interrupted(struct context *context);

struct platform *fake_platform_create(fake_guest *guest, void *argument);
void fake_platform_destroy(struct platform *platform);
