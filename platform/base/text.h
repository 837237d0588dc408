/* A growing buffer on the Sentry's heap. Zeroed is empty; running out of memory is sticky. */
#pragma once

#include "platform/base/bytes.h"

struct text {
    char *data; /* terminated once anything was added */
    size_t length;
    size_t capacity;
    bool failed;
};

void text_append(struct text *text, struct bytes bytes);
void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2);
void text_free(struct text *text);

static inline struct bytes text_bytes(const struct text *text)
{
    return bytes_make(text->data, text->length);
}

/* Declares an empty text that is freed when its scope ends. */
#define SCOPED_TEXT(name) __attribute__((cleanup(text_free))) struct text name = {0}
