#include "platform/base/codec.h"

struct bytes read_bytes(struct reader *reader, size_t length)
{
    if (reader->failed || length > reader->rest.length) {
        reader->failed = true;
        return (struct bytes){0};
    }
    struct bytes taken = bytes_slice(reader->rest, 0, length);
    reader->rest = bytes_after(reader->rest, length);
    return taken;
}

void read_into(struct reader *reader, struct span to)
{
    span_zero(span_after(to, span_copy(to, read_bytes(reader, to.length))));
}

struct span write_reserve(struct writer *writer, size_t length)
{
    if (writer->failed || length > writer_room(writer)) {
        writer->failed = true;
        return (struct span){0};
    }
    writer->used += length;
    return span_slice(writer->buffer, writer->used - length, length);
}

void write_bytes(struct writer *writer, struct bytes bytes)
{
    span_copy(write_reserve(writer, bytes.length), bytes);
}

void write_padding(struct writer *writer, size_t alignment)
{
    span_zero(write_reserve(writer, (alignment - writer->used % alignment) % alignment));
}

#define DEFINE_INTEGER_CODEC(bits)                                  \
    uint##bits##_t read_u##bits(struct reader *reader)              \
    {                                                               \
        uint##bits##_t value = 0;                                   \
        read_into(reader, SPAN_OF(value));                          \
        return value;                                               \
    }                                                               \
    void write_u##bits(struct writer *writer, uint##bits##_t value) \
    {                                                               \
        write_bytes(writer, BYTES_OF(value));                       \
    }

DEFINE_INTEGER_CODEC(8)
DEFINE_INTEGER_CODEC(16)
DEFINE_INTEGER_CODEC(32)
DEFINE_INTEGER_CODEC(64)
