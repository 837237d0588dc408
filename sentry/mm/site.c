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
    PREFIX_THREAD_SEGMENT = 0x64,
    PREFIX_REGISTERS = 0x40,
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

static bool is_padding(struct bytes code, uint64_t address)
{
    for (size_t index = 0; index < ARRAY_LENGTH(paddings); index++) {
        struct bytes padding = paddings[index];
        /* The longest kinds are followed by more padding, rather than by the label. */
        bool may_go_on =
            padding.length > FUNCTION_ALIGNMENT + 1 || padding.data[0] == OPCODE_BREAKPOINT;
        if (has_at(code, 0, padding) &&
            (may_go_on || (address + padding.length) % FUNCTION_ALIGNMENT == 0))
            return true;
    }
    return false;
}

static void skip_operand(struct reader *reader)
{
    enum { INDIRECT, NEAR, FAR, REGISTER, WITH_INDEX = 4, WITHOUT_BASE = 5, BASE_MASK = 7 };
    uint8_t form = read_u8(reader);
    unsigned mode = form >> 6;
    unsigned base = form & BASE_MASK;
    if (mode != REGISTER && base == WITH_INDEX)
        base = read_u8(reader) & BASE_MASK;
    if (mode == NEAR)
        read_u8(reader);
    else if (mode == FAR || (mode == INDIRECT && base == WITHOUT_BASE))
        read_u32(reader);
}

/* Knows only what follows a syscall in a wrapper, and fails on the rest. Gives the opcode. */
static uint8_t skip_instruction(struct reader *reader)
{
    uint8_t opcode = read_u8(reader);
    if (opcode == PREFIX_THREAD_SEGMENT)
        opcode = read_u8(reader);
    bool wide = (opcode & 0xf8) == PREFIX_WIDE;
    if ((opcode & 0xf0) == PREFIX_REGISTERS)
        opcode = read_u8(reader);
    switch (opcode) {
    case 0x50 ... 0x5f: /* push, pop */
    case 0xc9:          /* leave */
    case OPCODE_RETURN:
        break;
    case 0x70 ... 0x7f: /* conditional jumps */
    case OPCODE_SHORT_JUMP:
        read_u8(reader);
        break;
    case 0x3d: /* cmp */
    case OPCODE_JUMP:
        read_u32(reader);
        break;
    case OPCODE_MOVE_TO_EAX ... 0xbf:
        read_bytes(reader, wide ? sizeof(uint64_t) : sizeof(uint32_t));
        break;
    case 0x0f:
        reader->failed |= (read_u8(reader) & 0xf0) != 0x80; /* conditional jumps again */
        read_u32(reader);
        break;
    case 0xf7:
        reader->failed |= (read_u8(reader) & 0xf8) != 0xd8; /* neg */
        break;
    case 0x31: /* xor */
    case 0x85: /* test */
    case 0x89: /* mov */
    case 0x8b:
        skip_operand(reader);
        break;
    case 0x83: /* arithmetic with a small constant */
    case OPCODE_STORE_IMMEDIATE:
        skip_operand(reader);
        read_bytes(reader, opcode == OPCODE_STORE_IMMEDIATE ? sizeof(uint32_t) : 1);
        break;
    default:
        reader->failed = true;
    }
    return opcode;
}

/* Decodes from an instruction boundary, as a byte that looks like a return may not be one. */
static uint64_t find_padding(struct bytes code, uint64_t address)
{
    struct reader reader = reader_make(code);
    for (;;) {
        uint8_t opcode = skip_instruction(&reader);
        size_t offset = code.length - reader.rest.length;
        if (reader.failed || offset > INT8_MAX)
            return 0;
        bool ends_flow =
            opcode == OPCODE_RETURN || opcode == OPCODE_JUMP || opcode == OPCODE_SHORT_JUMP;
        if (ends_flow && is_padding(reader.rest, address + offset))
            return address + offset;
    }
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
    site->jump = find_padding(bytes_after(code, resume - address), resume);
    return site->jump && fits_one_line(call, SYSCALL_INSTRUCTION_BYTES);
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
