/* The calls of POSIX message queues, and the notifications that they leave waiting. */
#pragma once

#include "sentry/core/image.h"

int mqueues_visit(struct image *image);
