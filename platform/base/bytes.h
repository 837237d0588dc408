/* Slices: a length travels with its pointer. Going out of bounds traps. */
#pragma once

#include <string.h>

#include "platform/base/macros.h"

/* Read-only bytes, not terminated. */
struct bytes {
    const uint8_t *data;
    size_t length;
};

/* Writable bytes. */
struct span {
    uint8_t *data;
    size_t length;
};

static inline struct bytes bytes_make(const void *data, size_t length)
{
    return (struct bytes){data, length};
}

static inline struct span span_make(void *data, size_t length)
{
    return (struct span){data, length};
}

/* The storage of a variable, member or array. */
#define BYTES_OF(object) bytes_make(&(object), sizeof(object))
#define SPAN_OF(object) span_make(&(object), sizeof(object))

static inline struct bytes bytes_of_string(const char *string)
{
    return bytes_make(string, strlen(string));
}

static inline struct bytes span_bytes(struct span span)
{
    return bytes_make(span.data, span.length);
}

static inline struct bytes bytes_slice(struct bytes bytes, size_t offset, size_t length)
{
    CHECK(offset <= bytes.length && length <= bytes.length - offset);
    return bytes_make(offset ? bytes.data + offset : bytes.data, length);
}

static inline struct span span_slice(struct span span, size_t offset, size_t length)
{
    CHECK(offset <= span.length && length <= span.length - offset);
    return span_make(offset ? span.data + offset : span.data, length);
}

static inline struct bytes bytes_after(struct bytes bytes, size_t offset)
{
    return bytes_slice(bytes, offset, bytes.length - offset);
}

static inline struct span span_after(struct span span, size_t offset)
{
    return span_slice(span, offset, span.length - offset);
}

/* At most the first `limit` bytes. */
static inline struct bytes bytes_up_to(struct bytes bytes, size_t limit)
{
    return bytes_make(bytes.data, MIN(bytes.length, limit));
}

static inline struct span span_up_to(struct span span, size_t limit)
{
    return span_make(span.data, MIN(span.length, limit));
}

static inline bool bytes_equal(struct bytes left, struct bytes right)
{
    return left.length == right.length &&
           (left.length == 0 || memcmp(left.data, right.data, left.length) == 0);
}

static inline bool bytes_equal_string(struct bytes bytes, const char *string)
{
    return bytes_equal(bytes, bytes_of_string(string));
}

/* The index of the first `byte`, or the length if there is none. */
static inline size_t bytes_find(struct bytes bytes, uint8_t byte)
{
    const uint8_t *found = bytes.length ? memchr(bytes.data, byte, bytes.length) : NULL;
    return found ? (size_t)(found - bytes.data) : bytes.length;
}

/* Copies as much as both hold, and returns how much. They may overlap. */
static inline size_t span_copy(struct span to, struct bytes from)
{
    size_t length = MIN(to.length, from.length);
    if (length)
        memmove(to.data, from.data, length);
    return length;
}

static inline void span_zero(struct span span)
{
    if (span.length)
        memset(span.data, 0, span.length);
}

/* Copies what fits and always terminates. Returns whether all of it fitted. */
static inline bool span_copy_string(struct span to, struct bytes from)
{
    size_t length = span_copy(span_slice(to, 0, to.length - 1), from);
    to.data[length] = '\0';
    return length == from.length;
}
