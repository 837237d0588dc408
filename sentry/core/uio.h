/*
 * The source or destination of a read or write: guest buffers, or one of the Sentry's own.
 * Moving bytes advances it and may block, so `io` is all that a file needs to know.
 */
#pragma once

#include "abi/linux/uio.h"
#include "sentry/core/usercopy.h"

enum { UIO_INLINE_VECTORS = 8 };

struct uio {
    size_t remaining;
    size_t moved;

    /* The rest is private. */
    bool is_local;
    struct span local;
    size_t index;  /* the current vector */
    size_t offset; /* within it */
    struct linux_iovec *many;
    struct linux_iovec few[UIO_INLINE_VECTORS];
};

/* Lengths are cut to LINUX_TRANSFER_MAX, as Linux does. */
int uio_single(uaddr base, size_t length, struct uio *io);

/* Copies an iovec array in. Declare `io` with SCOPED_UIO. */
int uio_vector(uaddr vectors, size_t count, struct uio *io);

void uio_free(struct uio *io);
#define SCOPED_UIO(name) __attribute__((cleanup(uio_free))) struct uio name = {0}

/* Over the Sentry's memory; moving bytes then never blocks or fails. */
struct uio uio_to_span(struct span span);
struct uio uio_from_bytes(struct bytes bytes);

/* These move as much as both sides hold. They give the count, or -EFAULT if a fault let none. */
int64_t uio_put(struct uio *io, struct bytes from);
int64_t uio_get(struct uio *io, struct span to);
int64_t uio_put_zeros(struct uio *io, size_t length);

/* Advances without copying, or takes back bytes that were got but not used. */
void uio_skip(struct uio *io, size_t length);
void uio_rewind(struct uio *io, size_t length);

/* Leaves out what earlier runs of the call have moved; see struct call_progress. */
static inline void uio_resume(struct uio *io, size_t moved)
{
    if (moved)
        uio_skip(io, MIN(moved, io->remaining));
}

/* Lowers `remaining` to at most `limit`. */
void uio_truncate(struct uio *io, size_t limit);

/*
 * For bytes that only pass between the guest and a host call, these save a copy where they can. The
 * guest can change what they give at any moment, and it lasts until the caller's next other copy.
 */

/* As uio_get, but the bytes may be elsewhere than in `buffer`. May block. */
int uio_view(struct uio *io, struct span buffer, struct bytes *got);

/* `buffer`, or a better place to make the bytes for the next uio_put, up to what remains. */
struct span uio_room(const struct uio *io, struct span buffer);

/*
 * As uio_put, for bytes that a fault would lose in any case. A fault past the end of a mapped file
 * may then fail the call only as it returns.
 */
int64_t uio_put_late(struct uio *io, struct bytes from);
