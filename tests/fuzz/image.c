/*
 * Loads images, tries what they hold, saves again and halts. A seed is a script, whose machine is
 * saved as the fuzzer runs, so that it never goes out of date: see sentry/forgery.h.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/forgery.h"
#include "tests/fuzz/sentry/script.h"

/* What every loaded machine does last. */
/* clang-format off */
#define TRY_DESCRIPTOR(fd) \
    "fcntl " fd " 4 0x800\n poll { i" fd " h-1 h0 } 1 0\n read " fd " @0 200\n write " fd " @0 9\n"
static const char trial[] =
    "wait 1000000\n kill -1 18\n"
    TRY_DESCRIPTOR("3") TRY_DESCRIPTOR("4") TRY_DESCRIPTOR("5") TRY_DESCRIPTOR("6")
    "close 3\n open \"/proc/self/smaps 0\n read 3 @0 9000\n close 3\n open \"/proc/self/stat 0\n"
    "read 3 @0 999\n fork\n wait4 -1 @0 0x4000000b 0\n"
    "wait 90000000000\n rt_sigreturn\n";
/* clang-format on */

void fuzz_set_up(void)
{
}

void fuzz_one(struct bytes input)
{
    SCOPED_MEMORY_STORE(origin);
    SCOPED_MEMORY_STORE(result);
    SCOPED_TEXT(lines);
    struct reader reader = reader_make(input);
    const struct surroundings *surroundings = script_surroundings(read_u8(&reader));
    if (forgery_learn_script(input)) {
        script_run(&(struct script){reader.rest, surroundings, .result = &origin});
    } else {
        text_append(&lines, read_bytes(&reader, bytes_find(reader.rest, 0)));
        read_u8(&reader);
        forgery_unpack(&reader, &origin);
    }
    text_printf(&lines, "\n%s", trial);
    script_run(
        &(struct script){text_bytes(&lines), surroundings, .origin = &origin, .result = &result});
}
