/* Structures that grow from one Linux release to the next, and come with their size. */
#pragma once

#include "sentry/core/usercopy.h"

/* A shorter one is filled with zeros; a longer one gives -E2BIG unless the rest is zero. */
int copy_extensible_in(struct span to, uaddr from, size_t size);
