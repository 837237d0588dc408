#include "sentry/syscalls/extensible.h"

int copy_extensible_in(struct span to, uaddr from, size_t size)
{
    uint8_t storage[PAGE_BYTES] = {0};
    if (size > sizeof(storage))
        return -E2BIG;
    TRY(copy_in(span_make(storage, size), from));
    for (size_t index = span_copy(to, BYTES_OF(storage)); index < size; index++) {
        if (storage[index] != 0)
            return -E2BIG;
    }
    return 0;
}
