#include <stdarg.h>
#include <stdio.h>

#include "sentry/boot/sandbox.h"

enum { SUBJECT_BYTES = 4352 };

int request_take_descriptor(struct request *request)
{
    if (request->descriptor_count == 0)
        return request_check(request, -EPROTO, "the request lacks a descriptor");
    int fd = request->descriptors[0];
    *request->descriptors++ = -1;
    request->descriptor_count--;
    return fd;
}

int request_check(struct request *request, int result, const char *format, ...)
{
    if (result >= 0 || request->error.length)
        return result;
    char subject[SUBJECT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(subject, sizeof(subject), format, arguments);
    va_end(arguments);
    /* Callers match these words in lower case. */
    const char *words = strerrordesc_np(-result) ?: "Unknown error";
    text_printf(&request->error, "%s: %c%s", subject, words[0] | ('a' - 'A'), &words[1]);
    return result;
}
