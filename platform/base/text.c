#include "platform/base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "platform/base/heap.h"

enum { INITIAL_CAPACITY = 256 };

/* Room for `length` more bytes and a terminator; empty on failure. */
static struct span extend(struct text *text, size_t length)
{
    if (!text->failed && length >= text->capacity - text->length) {
        size_t capacity = MAX((size_t)INITIAL_CAPACITY, 2 * (text->length + length));
        char *data = heap_resize(text->data, capacity, 1);
        text->failed = !data;
        if (data) {
            text->data = data;
            text->capacity = capacity;
        }
    }
    if (text->failed)
        return (struct span){0};
    text->length += length;
    return span_slice(span_make(text->data, text->capacity), text->length - length, length + 1);
}

void text_append(struct text *text, struct bytes bytes)
{
    struct span room = extend(text, bytes.length);
    if (room.length)
        span_copy_string(room, bytes);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    CHECK(length >= 0);

    struct span room = extend(text, (size_t)length);
    va_start(arguments, format);
    (void)vsnprintf((char *)room.data, room.length, format, arguments);
    va_end(arguments);
}

void text_free(struct text *text)
{
    heap_free(text->data);
    *text = (struct text){0};
}
