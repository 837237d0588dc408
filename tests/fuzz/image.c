/*
 * Loads images, tries what they hold, saves again and halts. An input's first byte chooses the
 * surroundings. If its second is '#' a script follows, and mutating that gives a checkpoint of the
 * machine after some of its lines: so seeds never go out of date. Otherwise an image follows.
 */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/packing.h"
#include "tests/fuzz/sentry/script.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed);

enum { SCRIPT_MARK = '#', NUMBER_BYTES_MAX = 10, MORE_DIGITS = 0x80 };

#define TRY_DESCRIPTOR(fd)                                                                       \
    "fcntl " fd " 4 0x800\npoll { i" fd " h-1 h0 } 1 0\nread " fd " @0 200\nwrite " fd " @0 9\n" \
    "getdents64 " fd " @0 200\n"

static const char trial[] =
    "wait 1000000\n"
    "kill -1 18\n" TRY_DESCRIPTOR("3") TRY_DESCRIPTOR("4") TRY_DESCRIPTOR("5") TRY_DESCRIPTOR(
        "6") "epoll_wait 3 @0 8 0\naccept 3 @0 { i99 }\nrecvmsg 4 { @400 128 { @0 99 } 1 @600 256 "
             "0 } 0x40\n"
             "open \"/proc/self/smaps 0\nopen \"/proc/2/status 0\nfork\nwait4 -1 @0 0x4000000b 0\n"
             "rt_sigreturn\nwait 90000000000\n";

void fuzz_set_up(void)
{
}

static bool is_script(struct bytes input)
{
    return input.length > 1 && input.data[1] == SCRIPT_MARK;
}

void fuzz_one(struct bytes input)
{
    SCOPED_MEMORY_STORE(origin);
    SCOPED_MEMORY_STORE(result);
    struct reader reader = reader_make(input);
    struct script script = {bytes_of_string(trial), script_surroundings(read_u8(&reader)),
                            .origin = &origin, .result = &result};
    if (is_script(input))
        script_run(&(struct script){reader.rest, script.surroundings, .result = &origin});
    else
        image_unpack(&reader, &origin);
    script_run(&script);
}

static size_t save_after_some_lines(struct span room, size_t length, unsigned *seed)
{
    struct bytes text = bytes_after(bytes_make(room.data, length), 1);
    size_t end = (size_t)rand_r(seed) % text.length;
    text = bytes_up_to(text, end + bytes_find(bytes_after(text, end), '\n'));
    SCOPED_MEMORY_STORE(store);
    script_run(&(struct script){text, script_surroundings(room.data[0]), .result = &store});
    struct writer writer = writer_make(span_after(room, 1));
    image_pack(&store, &writer);
    return 1 + writer.used;
}

static uint64_t telling_number(uint64_t old, unsigned *seed)
{
    uint64_t power = UINT64_C(1) << rand_r(seed) % 64;
    uint64_t small = (uint64_t)rand_r(seed) % 64;
    const uint64_t choices[] = {0,
                                !old,
                                small,
                                small % 8,
                                old + 1,
                                old - 1,
                                old + 2,
                                old - 2,
                                old ^ power,
                                power,
                                power - 1,
                                power - 2,
                                UINT64_MAX - small % 4};
    return choices[(size_t)rand_r(seed) % ARRAY_LENGTH(choices)];
}

/* Replaces a number with one of any length, which leaves those after it in their places. */
static size_t change_number(struct span room, size_t length, unsigned *seed)
{
    size_t start = (size_t)rand_r(seed) % length, end = start;
    while (start > 0 && room.data[start - 1] & MORE_DIGITS)
        start--;
    while (end + 1 < length && room.data[end] & MORE_DIGITS)
        end++;
    uint64_t number = 0;
    for (size_t index = ++end; index > start; index--)
        number = number << 7 | room.data[index - 1] % MORE_DIGITS;
    number = telling_number(number, seed);
    uint8_t digits[NUMBER_BYTES_MAX];
    size_t count = 0;
    do {
        digits[count++] = number % MORE_DIGITS | (number >= MORE_DIGITS ? MORE_DIGITS : 0);
    } while (number /= MORE_DIGITS);
    if (length - (end - start) + count > room.length)
        return length;
    memmove(room.data + start + count, room.data + end, length - end);
    span_copy(span_after(room, start), bytes_make(digits, count));
    return length - (end - start) + count;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed)
{
    struct span room = span_make(data, capacity);
    if (is_script(bytes_make(data, length)))
        return save_after_some_lines(room, length, &seed);
    if (length == 0 || rand_r(&seed) % 8 == 0)
        return LLVMFuzzerMutate(data, length, capacity);
    return change_number(room, length, &seed);
}
