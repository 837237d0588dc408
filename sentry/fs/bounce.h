/* Buffers on a fiber's stack, for bytes on their way between a guest and a file. */
#pragma once

#include "platform/base/bytes.h"

enum { BOUNCE_BYTES = 64 * 1024 };

/* Declares a span. Clearing it would cost more than a call, so pass on only what was put there. */
#define BOUNCE_BUFFER(name)                                              \
    uint8_t name##_storage[BOUNCE_BYTES] __attribute__((uninitialized)); \
    struct span name = SPAN_OF(name##_storage)

/* What a transfer reports: the bytes that it moved, or the error that let it move none. */
static inline int64_t moved_or_error(size_t moved, int64_t last_result)
{
    return moved ? (int64_t)moved : MIN(last_result, 0);
}
