/*
 * The bounded reader and writer of every binary format, little-endian. An error is sticky:
 * after one, reads give zeros and writes do nothing, so test `failed` once at the end.
 */
#pragma once

#include "platform/base/bytes.h"

struct reader {
    struct bytes rest;
    bool failed;
};

static inline struct reader reader_make(struct bytes bytes)
{
    return (struct reader){bytes, false};
}

/* Borrows the next `length` bytes; empty on failure. */
struct bytes read_bytes(struct reader *reader, size_t length);
void read_into(struct reader *reader, struct span to);
uint8_t read_u8(struct reader *reader);
uint16_t read_u16(struct reader *reader);
uint32_t read_u32(struct reader *reader);
uint64_t read_u64(struct reader *reader);

/* Whether every byte was read and none was missing. */
static inline bool reader_finished(const struct reader *reader)
{
    return !reader->failed && reader->rest.length == 0;
}

struct writer {
    struct span buffer;
    size_t used;
    bool failed;
};

static inline struct writer writer_make(struct span buffer)
{
    return (struct writer){buffer, 0, false};
}

/* Claims the next `length` bytes for the caller to fill; empty on failure. */
struct span write_reserve(struct writer *writer, size_t length);
void write_bytes(struct writer *writer, struct bytes bytes);
void write_u8(struct writer *writer, uint8_t value);
void write_u16(struct writer *writer, uint16_t value);
void write_u32(struct writer *writer, uint32_t value);
void write_u64(struct writer *writer, uint64_t value);

/* Writes zeros up to the next multiple of `alignment`. */
void write_padding(struct writer *writer, size_t alignment);

static inline size_t writer_room(const struct writer *writer)
{
    return writer->buffer.length - writer->used;
}

static inline struct bytes writer_bytes(const struct writer *writer)
{
    return bytes_make(writer->buffer.data, writer->used);
}
