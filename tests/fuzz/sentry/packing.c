#include "tests/fuzz/sentry/packing.h"

#include <unistd.h>

/* ZEROS and a count stand for so many runs; with a count of zero, for that byte itself. */
enum { ZEROS = 0xf5, RUN_BYTES = 16, PAGE_PARTS_MAX = 32, STATE_BYTES_MAX = 1 << 20 };

static uint8_t state[STATE_BYTES_MAX];

void image_unpack(struct reader *input, struct memory_store *store)
{
    uint32_t parts = read_u8(input) % PAGE_PARTS_MAX;
    for (uint32_t part = 1; part <= parts; part++)
        memory_store_resize(store, part, read_u32(input));
    struct writer writer = writer_make(SPAN_OF(state));
    while (!input->failed) {
        write_bytes(&writer, read_bytes(input, bytes_find(input->rest, ZEROS)));
        read_u8(input);
        size_t runs = read_u8(input);
        if (runs)
            span_zero(write_reserve(&writer, runs * RUN_BYTES));
        else if (!input->failed)
            write_u8(&writer, ZEROS);
    }
    CHECK(store->store.write(&store->store, 0, 0, writer_bytes(&writer)) == 0);
}

void image_pack(const struct memory_store *store, struct writer *writer)
{
    uint32_t parts = PAGE_PARTS_MAX - 1;
    while (parts > 0 && !store->parts[parts])
        parts--;
    write_u8(writer, (uint8_t)parts);
    for (uint32_t part = 1; part <= parts; part++)
        write_u32(writer, (uint32_t)store->sizes[part]);
    ssize_t length = store->parts[0] ? pread(store->parts[0], state, sizeof(state), 0) : 0;
    for (struct bytes rest = bytes_make(state, (size_t)length); rest.length;) {
        size_t zeros = 0;
        while (zeros < MIN(rest.length, (size_t)UINT8_MAX * RUN_BYTES) && !rest.data[zeros])
            zeros++;
        size_t runs = zeros / RUN_BYTES;
        write_u8(writer, runs ? ZEROS : rest.data[0]);
        if (runs || rest.data[0] == ZEROS)
            write_u8(writer, (uint8_t)runs);
        rest = bytes_after(rest, runs * RUN_BYTES ?: 1);
    }
}
