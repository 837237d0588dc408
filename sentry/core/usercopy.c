#include "sentry/core/usercopy.h"

enum { FIRST_STRING_CHUNK = 256 };

int64_t copy_in_partly(struct span to, uaddr from)
{
    struct caller *caller = caller_current();
    if (to.length == 0)
        return 0;
    return caller->memory ? caller->memory->read(caller->memory, caller->context, from, to)
                          : -EFAULT;
}

int64_t copy_out_partly(uaddr to, struct bytes from)
{
    struct caller *caller = caller_current();
    if (from.length == 0)
        return 0;
    return caller->memory ? caller->memory->write(caller->memory, caller->context, to, from)
                          : -EFAULT;
}

int copy_in(struct span to, uaddr from)
{
    return copy_in_partly(to, from) == (int64_t)to.length ? 0 : -EFAULT;
}

int copy_out(uaddr to, struct bytes from)
{
    return copy_out_partly(to, from) == (int64_t)from.length ? 0 : -EFAULT;
}

/* What was read ahead costs nothing to fetch; beyond it, most strings are short. */
static size_t first_chunk_length(uaddr from)
{
    struct context *context = caller_current()->context;
    size_t ahead = context ? context_read_ahead(context, from).length : 0;
    return ahead ? ahead : FIRST_STRING_CHUNK;
}

int64_t copy_string_in(struct span to, uaddr from)
{
    size_t length = 0;
    for (size_t limit = first_chunk_length(from); length < to.length; limit = PAGE_BYTES) {
        struct span chunk = span_up_to(span_after(to, length), limit);
        chunk.length = (size_t)TRY(copy_in_partly(chunk, uaddr_add(from, length)));
        size_t end = bytes_find(span_bytes(chunk), '\0');
        length += end;
        if (end < chunk.length)
            return (int64_t)length;
    }
    return -ENAMETOOLONG;
}

int copy_synchronize(void)
{
    struct context *context = caller_current()->context;
    return context ? context_flush(context) : 0;
}
