#include "platform/base/random.h"

#include <errno.h>

#include "platform/base/syscall.h"

void random_fill(struct span span)
{
    while (span.length) {
        int64_t filled = HOST_SYSCALL(SYS_getrandom, span.data, span.length, 0);
        if (filled == -EINTR)
            continue;
        CHECK(filled > 0);
        span = span_after(span, (size_t)filled);
    }
}

uint64_t random_u64(void)
{
    uint64_t value = 0;
    random_fill(SPAN_OF(value));
    return value;
}
