#include "sentry/mm/site.h"

#include "abi/x86_64/registers.h"
#include "platform/base/codec.h"

enum {
    CACHE_LINE_BYTES = 64,
    FUNCTION_ALIGNMENT = 8,
    OPCODE_MOVE_TO_EAX = 0xb8,
    OPCODE_STORE_IMMEDIATE = 0xc7,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
    OPCODE_RETURN = 0xc3,
    OPCODE_BREAKPOINT = 0xcc,
    PREFIX_HIGH_REGISTER = 0x41,
    PREFIX_WIDE = 0x48,
    PREFIX_WIDE_HIGH_REGISTER = 0x49,
};

#define CODE(literal)                                   \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }

static const struct bytes syscall_instruction = CODE("\x0f\x05");

/* What assemblers put between a return and the next aligned label. */
static const struct bytes paddings[] = {
    CODE("\x0f\x1f\x44\x00\x00"),
    CODE("\x66\x0f\x1f\x44\x00\x00"),
    CODE("\x0f\x1f\x80\x00\x00\x00\x00"),
    CODE("\x0f\x1f\x84\x00\x00\x00\x00\x00"),
    CODE("\x66\x0f\x1f\x84\x00\x00\x00\x00\x00"),
    CODE("\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00"),
    CODE("\x66\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00"),
    CODE("\xcc\xcc\xcc\xcc\xcc\xcc"),
};

static bool has_at(struct bytes code, size_t offset, struct bytes pattern)
{
    return offset <= code.length &&
           bytes_equal(bytes_up_to(bytes_after(code, offset), pattern.length), pattern);
}

static bool fits_one_line(uint64_t start, size_t length)
{
    return start % CACHE_LINE_BYTES + length <= CACHE_LINE_BYTES;
}

/* The same five bytes can also end a move to r8d, or a store to the stack. */
static bool follows_move(struct bytes code, size_t call, uint32_t number)
{
    enum { LOOK_BEHIND = 3 };
    if (call < JUMP_BYTES + LOOK_BEHIND)
        return false;
    struct reader reader = reader_make(bytes_after(code, call - JUMP_BYTES - LOOK_BEHIND));
    uint8_t third_last = read_u8(&reader);
    uint8_t second_last = read_u8(&reader);
    uint8_t last = read_u8(&reader);
    return third_last != OPCODE_STORE_IMMEDIATE && second_last != OPCODE_STORE_IMMEDIATE &&
           last != PREFIX_HIGH_REGISTER && last != PREFIX_WIDE_HIGH_REGISTER &&
           last != PREFIX_WIDE && read_u8(&reader) == OPCODE_MOVE_TO_EAX &&
           read_u32(&reader) == number;
}

static bool is_padding(struct bytes code, uint64_t address, size_t offset)
{
    if (code.data[offset - 1] != OPCODE_RETURN)
        return false;
    for (size_t index = 0; index < ARRAY_LENGTH(paddings); index++) {
        struct bytes padding = paddings[index];
        /* The longest kinds are followed by more padding, rather than by the label. */
        bool may_go_on =
            padding.length > FUNCTION_ALIGNMENT + 1 || padding.data[0] == OPCODE_BREAKPOINT;
        if (has_at(code, offset, padding) &&
            (may_go_on || (address + offset + padding.length) % FUNCTION_ALIGNMENT == 0))
            return true;
    }
    return false;
}

bool site_recognize(struct bytes code, uint64_t address, uint64_t resume, uint64_t number,
                    struct site *site)
{
    uint64_t call = resume - SYSCALL_INSTRUCTION_BYTES;
    if (call < address || !has_at(code, call - address, syscall_instruction) || number > UINT16_MAX)
        return false;
    *site = (struct site){call - JUMP_BYTES, call - JUMP_BYTES, resume, (uint32_t)number};
    if (follows_move(code, call - address, site->number) && fits_one_line(site->start, JUMP_BYTES))
        return true;
    site->start = call;
    size_t end = MIN(code.length, resume - address + INT8_MAX);
    for (size_t offset = resume - address + 1; offset < end; offset++) {
        site->jump = address + offset;
        if (is_padding(code, address, offset))
            return fits_one_line(call, SYSCALL_INSTRUCTION_BYTES);
    }
    return false;
}

void site_rewrite(const struct site *site, uint64_t trampoline, struct span code, uint64_t address)
{
    struct writer jump = writer_make(span_slice(code, site->jump - address, JUMP_BYTES));
    write_u8(&jump, OPCODE_JUMP);
    write_u32(&jump, (uint32_t)(trampoline - (site->jump + JUMP_BYTES)));
    if (site->jump == site->start)
        return;
    struct writer hop = writer_make(span_after(code, site->start - address));
    write_u8(&hop, OPCODE_SHORT_JUMP);
    write_u8(&hop, (uint8_t)(site->jump - site->resume));
}

/* It uses only rcx and r11, which a syscall overwrites anyway, and leaves the flags alone. */
void site_write_trampoline(const struct site *site, uint64_t trampoline, uaddr entry,
                           struct span code)
{
    static const struct bytes load_relative_into_rcx = CODE("\x48\x8d\x0d");
    static const struct bytes move_to_r11 = CODE("\x49\xbb");
    static const struct bytes jump_to_r11 = CODE("\x41\xff\xe3");
    struct writer writer = writer_make(code);
    if (site->jump == site->start) {
        write_u8(&writer, OPCODE_MOVE_TO_EAX);
        write_u32(&writer, site->number);
    }
    write_bytes(&writer, load_relative_into_rcx);
    write_u32(&writer, (uint32_t)(site->resume - (trampoline + writer.used + sizeof(uint32_t))));
    write_bytes(&writer, move_to_r11);
    write_u64(&writer, entry.va);
    write_bytes(&writer, jump_to_r11);
    CHECK(!writer.failed);
}

uint64_t site_word(const struct site *site)
{
    uint64_t line_end = (site->start | (CACHE_LINE_BYTES - 1)) + 1;
    return MIN(site->start, line_end - sizeof(uint64_t));
}
