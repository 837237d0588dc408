/*
 * Loads images, tries what they hold, saves again and halts. A seed is a script, whose machine is
 * saved as the fuzzer runs, so that it never goes out of date: see sentry/forgery.h.
 */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/sentry/forgery.h"
#include "tests/fuzz/sentry/script.h"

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

void fuzz_one(struct bytes input)
{
    SCOPED_MEMORY_STORE(origin);
    SCOPED_MEMORY_STORE(result);
    struct reader reader = reader_make(input);
    struct script script = {bytes_of_string(trial), script_surroundings(read_u8(&reader)),
                            .origin = &origin, .result = &result};
    if (forgery_learn_script(input))
        script_run(&(struct script){reader.rest, script.surroundings, .result = &origin});
    else
        forgery_unpack(&reader, &origin);
    script_run(&script);
}
