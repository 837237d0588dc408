/* Part zero of an image as a stream of numbers and bytes. A number is in LEB128. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "platform/base/heap.h"
#include "platform/sched/clock.h"
#include "sentry/core/image.h"

enum { BUFFER_BYTES = 64 * 1024, REASON_BYTES = 1024 };
enum { DIGIT_BITS = 7, MORE_DIGITS = 1 << DIGIT_BITS, NUMBER_BITS = 64 };

__attribute__((format(printf, 3, 0))) static void fail(struct image *image, int error,
                                                       const char *format, va_list arguments)
{
    char reason[REASON_BYTES];
    (void)vsnprintf(reason, sizeof(reason), format, arguments);
    text_printf(&image->reason, "%s", reason);
    image->error = error;
}

int image_fail(struct image *image, int error, const char *format, ...)
{
    if (image->error)
        return image->error;
    va_list arguments;
    va_start(arguments, format);
    fail(image, error, format, arguments);
    va_end(arguments);
    return error;
}

int image_check(struct image *image, int64_t result, const char *format, ...)
{
    if (image->error || result >= 0)
        return image->error;
    va_list arguments;
    va_start(arguments, format);
    fail(image, (int)result, format, arguments);
    va_end(arguments);
    text_printf(&image->reason, ": %s", strerrordesc_np((int)-result) ?: "unknown error");
    return image->error;
}

int image_require(struct image *image, bool holds, const char *what)
{
    if (holds)
        return image->error;
    return image_fail(image, -EINVAL, "%s: bad %s near byte %zu of its state",
                      image->loading ? "the image is corrupt" : "the sandbox is inconsistent", what,
                      (size_t)(image->stream.offset + image->stream.used));
}

static int ensure_started(struct image *image)
{
    if (image->error || image->stream.buffer)
        return image->error;
    image->stream.buffer = NEW_ARRAY(uint8_t, BUFFER_BYTES);
    TRY(image_check(image, image->stream.buffer ? 0 : -ENOMEM, "cannot buffer the state"));
    if (!image->loading) {
        image->stream.filled = BUFFER_BYTES;
        return 0;
    }
    return image_check(
        image, image->store->open(image->store, 0, &image->stream.file, &image->stream.size),
        "cannot open the state");
}

static int write_buffer(struct image *image)
{
    struct bytes written = bytes_make(image->stream.buffer, image->stream.used);
    TRY(image_check(image, image->store->write(image->store, 0, image->stream.offset, written),
                    "cannot write the state"));
    image->stream.offset += written.length;
    image->stream.used = 0;
    return 0;
}

static int read_buffer(struct image *image)
{
    image->stream.offset += image->stream.used;
    image->stream.used = 0;
    struct span buffer = span_up_to(span_make(image->stream.buffer, BUFFER_BYTES),
                                    image->stream.size - image->stream.offset);
    int64_t length = host_read(image->stream.file->fd, buffer, (int64_t)image->stream.offset, 0);
    image->stream.filled = MAX(length, (int64_t)0);
    TRY(image_check(image, length, "cannot read the state"));
    return length ? 0 : image_fail(image, -EINVAL, "the image is corrupt: its state ends early");
}

/* The part of the buffer that is yet to be read or written. Empty only after a failure. */
static struct span next_stretch(struct image *image)
{
    if (ensure_started(image) == 0 && image->stream.used == image->stream.filled)
        (void)(image->loading ? read_buffer(image) : write_buffer(image));
    if (image->error)
        return (struct span){0};
    return span_after(span_make(image->stream.buffer, image->stream.filled), image->stream.used);
}

static void save_bytes(struct image *image, struct bytes rest)
{
    while (rest.length && !image->error) {
        size_t moved = span_copy(next_stretch(image), rest);
        image->stream.used += moved;
        rest = bytes_after(rest, moved);
    }
}

static void load_bytes(struct image *image, struct span rest)
{
    while (rest.length && !image->error) {
        size_t moved = span_copy(rest, span_bytes(next_stretch(image)));
        image->stream.used += moved;
        rest = span_after(rest, moved);
    }
    span_zero(rest);
}

void image_span(struct image *image, struct span span)
{
    if (image->loading)
        load_bytes(image, span);
    else
        save_bytes(image, span_bytes(span));
}

static uint64_t visit_number(struct image *image, uint64_t value)
{
    uint64_t visited = 0;
    uint8_t digit = MORE_DIGITS;
    for (int shift = 0; digit & MORE_DIGITS && shift < NUMBER_BITS; shift += DIGIT_BITS) {
        uint64_t rest = value >> shift;
        digit = rest % MORE_DIGITS | (rest >= MORE_DIGITS ? MORE_DIGITS : 0);
        image_span(image, SPAN_OF(digit));
        image_require(image, digit <= UINT64_MAX >> shift, "number");
        visited |= (uint64_t)(digit % MORE_DIGITS) << shift;
    }
    return visited;
}

uint64_t image_unsigned(struct image *image, uint64_t value, uint64_t highest)
{
    uint64_t visited = visit_number(image, value);
    bool failed = image_require(image, visited <= highest, "number") < 0;
    return failed && image->loading ? 0 : visited;
}

/* The sign goes into the lowest bit, so that small negative numbers are short too. */
int64_t image_signed(struct image *image, int64_t value, int64_t lowest, int64_t highest)
{
    uint64_t folded =
        visit_number(image, value < 0 ? ~((uint64_t)value << 1) : (uint64_t)value << 1);
    int64_t visited = (int64_t)(folded & 1 ? ~(folded >> 1) : folded >> 1);
    bool failed = image_require(image, visited >= lowest && visited <= highest, "number") < 0;
    return failed && image->loading ? MIN(MAX((int64_t)0, lowest), highest) : visited;
}

size_t image_count(struct image *image, size_t count, size_t highest)
{
    count = image_unsigned(image, count, highest);
    uint64_t left = image->stream.size - image->stream.offset - image->stream.used;
    return image->loading && image_require(image, count <= left, "count") < 0 ? 0 : count;
}

void image_string(struct image *image, struct span array)
{
    size_t length = image->loading ? 0 : bytes_find(span_bytes(array), 0);
    length = image_count(image, length, array.length - 1);
    image_span(image, span_up_to(array, length));
    if (image->loading)
        span_zero(span_after(array, length));
}

void image_bytes(struct image *image, struct bytes *bytes, size_t highest, struct text *storage)
{
    size_t length = image_count(image, image->loading ? 0 : bytes->length, highest);
    if (!image->loading) {
        save_bytes(image, *bytes);
        return;
    }
    text_free(storage);
    *storage = (struct text){NEW_ARRAY(char, length + 1), length, length + 1, false};
    if (image_check(image, storage->data ? 0 : -ENOMEM, "cannot load %zu bytes", length) < 0)
        storage->length = 0;
    load_bytes(image, span_make(storage->data, storage->length));
    *bytes = text_bytes(storage);
}

void image_address(struct image *image, uaddr *address)
{
    address->va = image_unsigned(image, address->va, UINT64_MAX);
}

void image_range(struct image *image, struct urange *range)
{
    range->start = image_unsigned(image, range->start, USER_ADDRESS_END);
    range->end =
        range->start + image_unsigned(image, image->loading ? 0 : range->end - range->start,
                                      USER_ADDRESS_END - range->start);
}

void image_timespec(struct image *image, struct linux_timespec *time)
{
    VISIT(image, time->seconds);
    VISIT_WITHIN(image, time->nanoseconds, 0, SECOND - 1);
}

void image_end_stream(struct image *image)
{
    if (ensure_started(image) < 0)
        return;
    if (image->loading)
        image_require(image, image->stream.offset + image->stream.used == image->stream.size,
                      "end");
    else
        write_buffer(image);
}
