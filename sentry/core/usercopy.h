/*
 * Copies between the Sentry and the current caller's memory. All of them may block, so copy
 * arguments in before looking objects up, and hold references across a copy.
 *
 * For speed, a read can give memory as it was when the call began, and a write can reach memory
 * only as the call returns. The caller's own copies always agree with each other; where another
 * thread's view matters, as for a futex word, call copy_synchronize.
 */
#pragma once

#include "abi/linux/errno.h"
#include "sentry/core/caller.h"

/* All of it, or -EFAULT. */
int copy_in(struct span to, uaddr from);
int copy_out(uaddr to, struct bytes from);

#define COPY_IN(object, from) copy_in(SPAN_OF(object), from)
#define COPY_OUT(to, object) copy_out(to, BYTES_OF(object))

/* How many bytes moved before a fault, or -EFAULT for none. */
int64_t copy_in_partly(struct span to, uaddr from);
int64_t copy_out_partly(uaddr to, struct bytes from);

/* Gives the length; -ENAMETOOLONG if `to` was filled without meeting the terminator. */
int64_t copy_string_in(struct span to, uaddr from);

/* Makes earlier writes visible to every thread, and later reads fresh. */
int copy_synchronize(void);
