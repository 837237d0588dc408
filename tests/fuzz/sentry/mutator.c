/* Has libFuzzer change scripts by lines and words, which keeps most of their calls meaningful. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/sentry/line.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed);
size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_length, const uint8_t *second,
                                 size_t second_length, uint8_t *out, size_t capacity,
                                 unsigned seed);

enum { INSERT_BYTES = 2048, LINES_SPLICED_MAX = 8, WORD_SEARCHES = 8 };

struct draft {
    struct span room;
    size_t length;
    unsigned seed;
};

struct stretch {
    size_t start, end;
};

static size_t below(struct draft *draft, size_t bound)
{
    return bound ? (size_t)rand_r(&draft->seed) % bound : 0;
}

static struct bytes text_of(const struct draft *draft)
{
    return bytes_up_to(span_bytes(draft->room), draft->length);
}

static struct bytes part_of(struct bytes text, struct stretch stretch)
{
    return bytes_slice(text, stretch.start, stretch.end - stretch.start);
}

/* A line, or a word if `separator` is a space; without what ends it. */
static struct stretch pick(struct draft *draft, struct bytes text, uint8_t separator)
{
    size_t at = below(draft, text.length);
    struct stretch found = {at, at};
    while (found.start && text.data[found.start - 1] != separator &&
           text.data[found.start - 1] != '\n')
        found.start--;
    while (found.end < text.length && text.data[found.end] != separator &&
           text.data[found.end] != '\n')
        found.end++;
    return found;
}

static void replace(struct draft *draft, struct stretch old, struct bytes with)
{
    uint8_t storage[INSERT_BYTES];
    size_t length = span_copy(SPAN_OF(storage), with);
    struct bytes tail = bytes_after(text_of(draft), old.end);
    if (old.start + length + tail.length > draft->room.length)
        return;
    span_copy(span_after(draft->room, old.start + length), tail);
    span_copy(span_after(draft->room, old.start), bytes_make(storage, length));
    draft->length = old.start + length + tail.length;
}

static void insert_lines(struct draft *draft, struct bytes lines)
{
    size_t at = pick(draft, text_of(draft), '\n').start;
    uint8_t storage[INSERT_BYTES];
    size_t length = span_copy(span_make(storage, sizeof(storage) - 1), lines);
    storage[length] = '\n';
    replace(draft, (struct stretch){at, at}, bytes_make(storage, length + 1));
}

static uint64_t vary(struct draft *draft, uint64_t value)
{
    static const uint64_t edges[] = {
        0,          1,         -1,        -100,       255,
        4096,       65536,     999999999, INT32_MAX,  INT32_MIN,
        UINT32_MAX, INT64_MAX, INT64_MIN, GUEST_DATA, USER_ADDRESS_END};
    switch (below(draft, 7)) {
    case 0:
        return edges[below(draft, ARRAY_LENGTH(edges))];
    case 1:
        return edges[below(draft, ARRAY_LENGTH(edges))] + below(draft, 9) - 4;
    case 2:
        return value ^ UINT64_C(1) << below(draft, below(draft, 4) ? 24 : 64);
    case 3:
        return value + (below(draft, 9) - 4) * (below(draft, 4) ? 1 : PAGE_BYTES);
    case 4: /* by the values that the kernel has compared things with */
        LLVMFuzzerMutate((uint8_t *)&value, sizeof(uint32_t), sizeof(uint32_t));
        return value;
    default:
        return below(draft, 10);
    }
}

static bool is_among(uint8_t byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* How many bytes come before its number, or -1 if it has none. */
static int number_offset(struct bytes word)
{
    if (word.length && is_among(word.data[0], "-0123456789"))
        return word.data[word.length - 1] == ':' ? -1 : 0;
    if (word.length && is_among(word.data[0], "$@*%&"))
        return 1;
    bool is_sized = word.length > 1 && is_among(word.data[0], "bhiz");
    return is_sized && is_among(word.data[1], "-0123456789") ? 1 : -1;
}

static bool is_text(struct bytes word)
{
    return word.length && is_among(word.data[0], "\"'");
}

static void change_text(struct draft *draft, struct stretch word)
{
    uint8_t storage[INSERT_BYTES / 8];
    for (size_t tries = below(draft, 2) ? WORD_SEARCHES : 0; tries > 0; tries--) {
        struct bytes other = part_of(text_of(draft), pick(draft, text_of(draft), ' '));
        if (is_text(other)) {
            replace(draft, (struct stretch){word.start + 1, word.end}, bytes_after(other, 1));
            return;
        }
    }
    word.start++;
    size_t length = span_copy(SPAN_OF(storage), part_of(text_of(draft), word));
    length = LLVMFuzzerMutate(storage, length, MIN(length + 24, sizeof(storage)));
    replace(draft, word, bytes_make(storage, length));
}

static void change_word(struct draft *draft)
{
    for (size_t tries = 0; tries < WORD_SEARCHES; tries++) {
        struct stretch word = pick(draft, text_of(draft), ' ');
        struct bytes old = part_of(text_of(draft), word);
        int offset = number_offset(old);
        if (is_text(old)) {
            change_text(draft, word);
            return;
        }
        if (offset < 0)
            continue;
        char digits[32];
        uint64_t value = vary(draft, number_in(bytes_after(old, (size_t)offset)));
        (void)snprintf(digits, sizeof(digits), "%lld", (long long)value);
        word.start += below(draft, 16) ? (size_t)offset : 0;
        replace(draft, word, bytes_of_string(digits));
        return;
    }
}

/* A copy of some line, by any task and perhaps racing, or with its arguments for another call. */
static void add_variant(struct draft *draft, bool in_place)
{
    struct stretch original = pick(draft, text_of(draft), '\n');
    struct line line = line_parse(part_of(text_of(draft), original));
    if (!line.verb || (!in_place && below(draft, 2)))
        line.verb = &verbs[below(draft, verb_count)];
    char text[INSERT_BYTES];
    (void)snprintf(text, sizeof(text), "%zu: %s %.*s &%zu", 1 + below(draft, 5), line.verb->name,
                   (int)line.arguments.length,
                   line.arguments.length ? (const char *)line.arguments.data : "",
                   below(draft, 3) ? 1 + below(draft, 12) : 0);
    if (in_place)
        replace(draft, original, bytes_of_string(text));
    else
        insert_lines(draft, bytes_of_string(text));
}

static void add_disturbance(struct draft *draft)
{
    static const char *const lines[] = {
        "starve 0",        "starve 2",       "starve 1 9",
        "refuse 0",        "refuse 2",       "shuffle 7",
        "wait 2000000000", "2: close 3 &2",  "3: close 4 &3",
        "2: dup2 4 3 &1",  "1: kill 2 9 &2", "1: kill 3 19 &1",
        "fork &3",         "2: exit 0 &2",   "2: execve \"/program 0 0 &9",
        "setuid 1000",     "checkpoint",     "restore"};
    insert_lines(draft, bytes_of_string(lines[below(draft, ARRAY_LENGTH(lines))]));
}

static void remove_lines(struct draft *draft)
{
    for (size_t count = 1 + below(draft, 4); count > 0; count--) {
        struct stretch line = pick(draft, text_of(draft), '\n');
        line.end = MIN(line.end + 1, draft->length);
        replace(draft, line, (struct bytes){0});
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed)
{
    struct draft draft = {span_make(data, capacity), MIN(length, capacity), seed};
    for (size_t changes = 1 + below(&draft, 4); changes > 0; changes--) {
        size_t choice = below(&draft, 16);
        if (choice < 7)
            change_word(&draft);
        else if (choice < 13)
            add_variant(&draft, choice < 10);
        else if (choice < 14)
            add_disturbance(&draft);
        else
            remove_lines(&draft);
    }
    return draft.length;
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_length, const uint8_t *second,
                                 size_t second_length, uint8_t *out, size_t capacity, unsigned seed)
{
    struct draft draft = {span_make(out, capacity), 0, seed};
    draft.length = span_copy(draft.room, bytes_make(first, first_length));
    struct bytes other = bytes_make(second, second_length);
    struct bytes from = bytes_after(other, pick(&draft, other, '\n').start);
    struct bytes rest = from;
    for (size_t count = 1 + below(&draft, LINES_SPLICED_MAX); count > 0; count--)
        take_until(&rest, '\n');
    insert_lines(&draft, bytes_up_to(from, from.length - rest.length));
    return draft.length;
}
