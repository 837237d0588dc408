#include "sentry/core/uio.h"

static struct linux_iovec *vectors_of(struct uio *io)
{
    return io->many ? io->many : io->few;
}

static int measure(struct uio *io, size_t count)
{
    struct linux_iovec *vectors = vectors_of(io);
    for (size_t index = 0; index < count; index++) {
        struct urange range;
        if (!urange_make(vectors[index].base, vectors[index].length, &range))
            return -EFAULT;
        vectors[index].length = MIN(vectors[index].length, LINUX_TRANSFER_MAX - io->remaining);
        io->remaining += vectors[index].length;
    }
    return 0;
}

int uio_single(uaddr base, size_t length, struct uio *io)
{
    *io = (struct uio){.few = {{base, length}}};
    return measure(io, 1);
}

int uio_vector(uaddr vectors, size_t count, struct uio *io)
{
    *io = (struct uio){0};
    if (count > LINUX_IOV_MAX)
        return -EINVAL;
    if (count > UIO_INLINE_VECTORS) {
        io->many = NEW_ARRAY(struct linux_iovec, count);
        if (!io->many)
            return -ENOMEM;
    }
    TRY(copy_in(span_make(vectors_of(io), count * sizeof(struct linux_iovec)), vectors));
    for (size_t index = 0; index < count; index++) {
        if (vectors_of(io)[index].length > INT64_MAX)
            return -EINVAL;
    }
    return measure(io, count);
}

void uio_free(struct uio *io)
{
    heap_free(MOVE(io->many));
}

struct uio uio_to_span(struct span span)
{
    return (struct uio){.remaining = span.length, .is_local = true, .local = span};
}

struct uio uio_from_bytes(struct bytes bytes)
{
    return uio_to_span(span_make((void *)bytes.data, bytes.length));
}

void uio_skip(struct uio *io, size_t length)
{
    CHECK(length <= io->remaining);
    io->remaining -= length;
    io->moved += length;
    io->offset += length;
}

void uio_rewind(struct uio *io, size_t length)
{
    CHECK(length <= io->moved);
    io->remaining += length;
    io->moved -= length;
    io->index = 0;
    io->offset = io->moved;
}

void uio_truncate(struct uio *io, size_t limit)
{
    io->remaining = MIN(io->remaining, limit);
}

/* The next contiguous piece of guest memory. Something must remain. */
static struct linux_iovec next_piece(struct uio *io)
{
    struct linux_iovec *vectors = vectors_of(io);
    while (io->offset >= vectors[io->index].length)
        io->offset -= vectors[io->index++].length;
    return (struct linux_iovec){uaddr_add(vectors[io->index].base, io->offset),
                                vectors[io->index].length - io->offset};
}

static int64_t move_piece(struct uio *io, struct span own, bool put)
{
    if (io->is_local) {
        struct span other = span_after(io->local, io->moved);
        return (int64_t)(put ? span_copy(other, span_bytes(own))
                             : span_copy(own, span_bytes(other)));
    }
    struct linux_iovec piece = next_piece(io);
    own = span_up_to(own, piece.length);
    return put ? copy_out_partly(piece.base, span_bytes(own)) : copy_in_partly(own, piece.base);
}

static int64_t move(struct uio *io, struct span own, bool put)
{
    own = span_up_to(own, io->remaining);
    size_t total = 0;
    while (total < own.length) {
        int64_t moved = move_piece(io, span_after(own, total), put);
        if (moved < 0)
            return total ? (int64_t)total : moved;
        uio_skip(io, (size_t)moved);
        total += (size_t)moved;
    }
    return (int64_t)total;
}

int64_t uio_put(struct uio *io, struct bytes from)
{
    return move(io, span_make((void *)from.data, from.length), true);
}

int64_t uio_get(struct uio *io, struct span to)
{
    return move(io, to, false);
}

static struct context *context_of_caller(const struct uio *io)
{
    struct caller *caller = caller_current();
    return io->is_local || !io->remaining || !caller->memory || caller->memory->is_observed
               ? NULL
               : caller->context;
}

int uio_view(struct uio *io, struct span buffer, struct bytes *got)
{
    struct context *context = context_of_caller(io);
    if (context && next_piece(io).length >= io->remaining) {
        *got = bytes_up_to(context_read_ahead(context, next_piece(io).base), io->remaining);
        if (got->length == io->remaining) {
            uio_skip(io, got->length);
            return 0;
        }
    }
    *got = bytes_up_to(span_bytes(buffer), (size_t)TRY(uio_get(io, buffer)));
    return 0;
}

struct span uio_room(const struct uio *io, struct span buffer)
{
    struct context *context = context_of_caller(io);
    struct span room = context ? context_room_behind(context) : (struct span){0};
    return span_up_to(room.length >= MIN(io->remaining, buffer.length) ? room : buffer,
                      io->remaining);
}

int64_t uio_put_late(struct uio *io, struct bytes from)
{
    struct context *context = context_of_caller(io);
    if (!context || from.length > MIN(io->remaining, next_piece(io).length))
        return uio_put(io, from);
    struct user_memory *memory = caller_current()->memory;
    uaddr to = next_piece(io).base;
    if (!memory->is_writable(memory, to, from.length) || !context_write_behind(context, to, from))
        return uio_put(io, from);
    uio_skip(io, from.length);
    return (int64_t)from.length;
}

int64_t uio_put_zeros(struct uio *io, size_t length)
{
    static uint8_t zeros[16 * PAGE_BYTES];
    length = MIN(length, io->remaining);
    size_t total = 0;
    while (total < length) {
        int64_t moved = uio_put(io, bytes_up_to(BYTES_OF(zeros), length - total));
        if (moved < 0)
            return total ? (int64_t)total : moved;
        total += (size_t)moved;
    }
    return (int64_t)total;
}
