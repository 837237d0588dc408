#include "tests/fuzz/sentry/forgery.h"

#include <stdlib.h>
#include <unistd.h>

#include "tests/fuzz/sentry/script.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t length, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed);

/* ZEROS and a count stand for so many runs; with a count of zero, for that byte itself. */
enum { ZEROS = 0xf5, RUN_BYTES = 16, PAGE_PARTS_MAX = 32, STATE_BYTES_MAX = 1 << 20 };

enum { SCRIPT_MARK = '#', NUMBER_BYTES_MAX = 10, MORE_DIGITS = 0x80 };
enum { SHELF_PLACES = 512, INPUT_BYTES_MAX = 16384, PLACES_TRIED = 24, GRAM_BYTES = 3 };

/* Inputs to start from. Once it is full, a new one replaces the oldest. */
struct shelf {
    size_t added;
    size_t lengths[SHELF_PLACES];
    uint8_t inputs[SHELF_PLACES][INPUT_BYTES_MAX];
};

static struct shelf scripts, images;
static uint8_t state[STATE_BYTES_MAX];

/* Which rows of bytes occur in the image of a machine that has done nothing. */
static bool is_usual[1 << GRAM_BYTES * 8];

static size_t below(size_t bound, unsigned *seed)
{
    return (size_t)rand_r(seed) % bound;
}

static void shelve(struct shelf *shelf, struct bytes input)
{
    size_t place = shelf->added++ % SHELF_PLACES;
    shelf->lengths[place] = span_copy(SPAN_OF(shelf->inputs[place]), input);
}

static struct bytes any_of(const struct shelf *shelf, unsigned *seed)
{
    size_t place = below(MIN(shelf->added, (size_t)SHELF_PLACES), seed);
    return bytes_make(shelf->inputs[place], shelf->lengths[place]);
}

static bool is_script(struct bytes input)
{
    return input.length > 1 && input.data[1] == SCRIPT_MARK;
}

bool forgery_learn_script(struct bytes input)
{
    if (is_script(input) && !images.added)
        shelve(&scripts, input);
    return is_script(input);
}

void forgery_unpack(struct reader *input, struct memory_store *store)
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

static void pack(const struct memory_store *store, struct writer *writer)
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

/* `end` is that of a line. */
static size_t save_at(struct bytes script, size_t end, struct span room)
{
    SCOPED_MEMORY_STORE(store);
    script_run(&(struct script){bytes_after(bytes_up_to(script, end), 1),
                                script_surroundings(script.data[0]), .result = &store});
    struct writer writer = writer_make(room);
    write_u8(&writer, script.data[0]);
    write_bytes(&writer, bytes_after(script, end));
    write_u8(&writer, 0);
    pack(&store, &writer);
    return writer.used;
}

static bool *usual_at(struct bytes input, size_t place)
{
    uint32_t gram = 0;
    span_copy(SPAN_OF(gram), bytes_up_to(bytes_after(input, place), GRAM_BYTES));
    return &is_usual[gram];
}

static void make_image(struct span room, unsigned *seed)
{
    if (!images.added) {
        struct bytes plain = bytes_make(room.data, save_at(bytes_make("", 1), 1, room));
        for (size_t place = 0; place < plain.length; place++)
            *usual_at(plain, place) = true;
    }
    struct bytes script = any_of(&scripts, seed);
    size_t end = below(script.length, seed);
    end += bytes_find(bytes_after(script, end), '\n');
    shelve(&images, bytes_make(room.data, save_at(script, end, room)));
}

/* Most of every image is the same, so the rest is preferred. */
static size_t pick_place(struct bytes input, unsigned *seed)
{
    size_t place = below(input.length, seed);
    for (size_t tries = below(PLACES_TRIED, seed); tries > 0 && *usual_at(input, place); tries--)
        place = below(input.length, seed);
    return MIN(place + below(GRAM_BYTES, seed), input.length - 1);
}

static uint64_t telling_number(uint64_t old, unsigned *seed)
{
    uint64_t power = UINT64_C(1) << below(64, seed);
    uint64_t small = below(64, seed);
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
    return choices[below(ARRAY_LENGTH(choices), seed)];
}

/* Replaces a number with one of any length, which leaves those after it in their places. */
static size_t change_number(struct span room, size_t length, unsigned *seed)
{
    size_t start = pick_place(bytes_make(room.data, length), seed), end = start;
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
    if (scripts.added && (is_script(bytes_make(data, length)) || below(2, &seed))) {
        if (!images.added || below(images.added < SHELF_PLACES ? 4 : 32, &seed) == 0)
            make_image(room, &seed);
        length = span_copy(room, any_of(&images, &seed));
    }
    if (length == 0 || below(16, &seed) == 0)
        return LLVMFuzzerMutate(data, length, capacity);
    size_t start = MIN(1 + bytes_find(bytes_make(data + 1, length - 1), 0), length - 1);
    return start + change_number(span_after(room, start), length - start, &seed);
}
