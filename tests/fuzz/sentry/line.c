#include "tests/fuzz/sentry/line.h"

#include <stdlib.h>

enum { NESTING_MAX = 4, STRUCTURE_BYTES = 640, NUMBER_BYTES = 24, SWITCHES_MAX = 64 };

const struct verb verbs[] = {
    {"wait", DIRECTIVE_WAIT},
    {"shuffle", DIRECTIVE_SHUFFLE},
    {"starve", DIRECTIVE_STARVE},
    {"refuse", DIRECTIVE_REFUSE},
    {"lie", DIRECTIVE_LIE},
    {"tell", DIRECTIVE_TELL},
    {"trace", DIRECTIVE_TRACE},
    {"checkpoint", DIRECTIVE_CHECKPOINT},
    {"restore", DIRECTIVE_RESTORE},
    {"fault", DIRECTIVE_FAULT},
    {"foreign", DIRECTIVE_FOREIGN},
    {"lost", DIRECTIVE_LOST},
    {"unknown", 999},
#define SYSCALL(number, name, ...) {#name, number},
#define ABSENT(...)
#include "abi/linux/syscalls.def"
};
const size_t verb_count = ARRAY_LENGTH(verbs);

struct bytes take_until(struct bytes *rest, uint8_t separator)
{
    struct bytes taken = bytes_up_to(*rest, bytes_find(*rest, separator));
    *rest = bytes_after(*rest, MIN(taken.length + 1, rest->length));
    return taken;
}

static uint64_t number_in_base(struct bytes word, int base)
{
    char digits[NUMBER_BYTES];
    span_copy_string(SPAN_OF(digits), word);
    return strtoull(digits, NULL, base);
}

uint64_t number_in(struct bytes word)
{
    return number_in_base(word, 0);
}

static const struct verb *find_verb(struct bytes name)
{
    for (const struct verb *verb = verbs; name.length && verb < &verbs[verb_count]; verb++) {
        if ((uint8_t)verb->name[0] == name.data[0] && bytes_equal_string(name, verb->name))
            return verb;
    }
    return NULL;
}

struct line line_parse(struct bytes text)
{
    struct line line = {.tid = 1, .arguments = take_until(&text, '&')};
    line.switches = number_in(text) % SWITCHES_MAX;
    struct bytes word = take_until(&line.arguments, ' ');
    if (bytes_find(word, ':') < word.length) {
        line.tid = (int)number_in(word);
        word = take_until(&line.arguments, ' ');
    }
    line.verb = find_verb(word);
    return line;
}

static void write_text(struct writer *to, struct bytes text)
{
    for (struct reader from = reader_make(text); from.rest.length && !from.failed;) {
        uint8_t byte = read_u8(&from);
        write_u8(to, byte == '\\' ? (uint8_t)number_in_base(read_bytes(&from, 2), 16) : byte);
    }
}

static uint64_t place(struct scene *scene, struct bytes content)
{
    write_padding(&scene->area, sizeof(uint64_t));
    uint64_t address = scene->area_address + scene->area.used;
    write_bytes(&scene->area, content);
    return address;
}

static uint64_t buffer_word(const struct scene *scene, uint64_t offset)
{
    uint64_t word = 0;
    if (scene->context)
        space_read(scene->context->space, uaddr_make(GUEST_DATA + offset % GUEST_BUFFER_BYTES),
                   SPAN_OF(word));
    return word;
}

static void write_fields(struct scene *scene, struct bytes *rest, unsigned depth,
                         struct writer *to);

static uint64_t evaluate(struct scene *scene, struct bytes word, struct bytes *rest, unsigned depth)
{
    uint8_t storage[STRUCTURE_BYTES];
    struct writer content = writer_make(SPAN_OF(storage));
    struct bytes tail = bytes_after(word, 1);
    switch (word.data[0]) {
    case '"':
        write_text(&content, tail);
        write_u8(&content, 0);
        return place(scene, writer_bytes(&content));
    case '{':
        if (depth < NESTING_MAX)
            write_fields(scene, rest, depth + 1, &content);
        return place(scene, writer_bytes(&content));
    case '$':
        return scene->last_result + number_in(tail);
    case '@':
        return GUEST_DATA + number_in(tail);
    case '*':
        return buffer_word(scene, number_in(tail));
    case '%':
        return (scene->context ? scene->context->registers.rsp : 0) + number_in(tail);
    default:
        return number_in(word);
    }
}

static void write_fields(struct scene *scene, struct bytes *rest, unsigned depth, struct writer *to)
{
    while (rest->length) {
        struct bytes word = take_until(rest, ' ');
        if (!word.length)
            continue;
        struct bytes tail = bytes_after(word, 1);
        switch (word.data[0]) {
        case '}':
            return;
        case 'b':
            write_u8(to, (uint8_t)number_in(tail));
            break;
        case 'h':
            write_u16(to, (uint16_t)number_in(tail));
            break;
        case 'i':
            write_u32(to, (uint32_t)number_in(tail));
            break;
        case 'z':
            span_zero(write_reserve(to, number_in(tail)));
            break;
        case '\'':
            write_text(to, tail);
            break;
        default:
            write_u64(to, evaluate(scene, word, rest, depth));
        }
    }
}

void line_evaluate(const struct line *line, struct scene *scene, uint64_t arguments[LINE_ARGUMENTS])
{
    struct span all = span_make(arguments, LINE_ARGUMENTS * sizeof(*arguments));
    struct writer to = writer_make(all);
    struct bytes rest = line->arguments;
    span_zero(all);
    write_fields(scene, &rest, 0, &to);
}
