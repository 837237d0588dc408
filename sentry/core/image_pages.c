/* The pages stand as pieces: a length, the distance from the piece before, and the bytes. */
#include "sentry/core/image_pages.h"

#include <unistd.h>

#include "platform/base/heap.h"
#include "platform/base/syscall.h"
#include "platform/sched/sched.h"

enum { PIECE_BYTES_MAX = 256 * 1024 };

static bool page_is_zero(struct bytes page)
{
    static const uint8_t zeros[PAGE_BYTES];
    return bytes_equal(page, bytes_up_to(BYTES_OF(zeros), page.length));
}

size_t pages_leading(struct bytes bytes, bool zero)
{
    size_t length = 0;
    while (length < bytes.length &&
           page_is_zero(bytes_up_to(bytes_after(bytes, length), PAGE_BYTES)) == zero)
        length += PAGE_BYTES;
    return MIN(length, bytes.length);
}

static void save_pieces(struct image *image, struct span data, uint64_t offset, uint64_t *reached)
{
    for (size_t start = 0;;) {
        start += pages_leading(span_bytes(span_after(data, start)), true);
        size_t length = pages_leading(span_bytes(span_after(data, start)), false);
        if (!length)
            return;
        image_unsigned(image, length, PIECE_BYTES_MAX);
        image_unsigned(image, offset + start - *reached, UINT64_MAX);
        image_span(image, span_slice(data, start, length));
        start += length;
        *reached = offset + start;
    }
}

static int save(struct image *image, int fd, uint64_t size, struct span buffer)
{
    uint64_t reached = 0;
    for (uint64_t offset = 0; offset < size && !image->error;) {
        int64_t data = HOST_SYSCALL(SYS_lseek, fd, offset, SEEK_DATA);
        if (data == -ENXIO)
            break;
        offset = (uint64_t)TRY(data);
        if (offset >= size)
            break;
        int64_t length = TRY(host_read(fd, span_up_to(buffer, size - offset), data, 0));
        if (!length)
            return -EIO;
        save_pieces(image, span_up_to(buffer, (size_t)length), offset, &reached);
        offset += (uint64_t)length;
        fiber_yield();
    }
    image_unsigned(image, 0, 0);
    return 0;
}

static int load(struct image *image, int fd, uint64_t size, struct span buffer)
{
    uint64_t offset = 0;
    for (size_t length = 0; (length = image_count(image, 0, MIN(buffer.length, size - offset)));) {
        offset += image_unsigned(image, 0, size - offset - length);
        struct span piece = span_up_to(buffer, length);
        image_span(image, piece);
        TRY(image->error);
        if (TRY(host_write(fd, span_bytes(piece), (int64_t)offset, 0)) != (int64_t)length)
            return -ENOSPC;
        offset += length;
    }
    return 0;
}

int image_memory_file(struct image *image, int fd, uint64_t size)
{
    size_t capacity = page_ceil(MIN(size, (uint64_t)PIECE_BYTES_MAX));
    AUTO_FREE uint8_t *buffer = NEW_ARRAY(uint8_t, capacity ?: 1);
    int result = -ENOMEM;
    if (buffer)
        result = (image->loading ? load : save)(image, fd, size, span_make(buffer, capacity));
    return image_check(image, result, "cannot %s a file in memory",
                       image->loading ? "restore" : "save");
}
